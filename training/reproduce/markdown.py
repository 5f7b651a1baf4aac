"""Markdown table formatting."""

from collections.abc import Iterable, Sequence


def format_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a section that consists of `title` and one table."""
    lines = [header, ["---"] * len(header), *rows]
    body = "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)
    return f"## {title}\n\n{body}\n"


def format_percent(fraction: float) -> str:
    """Return `fraction` in percent, with one decimal and no percent sign."""
    return f"{100 * fraction:.1f}"


def format_with_published(measured: str, published: object) -> str:
    """Return the measured value, followed by the paper's in parentheses."""
    return f"{measured} ({published})"
