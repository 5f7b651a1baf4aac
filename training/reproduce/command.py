"""The `turnstream-train reproduce` command."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import click

from models.errors import TurnstreamError

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
SHIPPED_KEYWORD_LISTS = Path(__file__).parent / "topics" / "keyword_lists"


@click.command()
@click.argument("task", type=click.Choice(["acts", "topics"]))
@click.option("--corpora", type=DIRECTORY, required=True, help="Contains one directory of splits for each corpus.")
@click.option("--lists", type=DIRECTORY, help="Each corpus's keywords, as NAME.yaml. Default: the shipped lists.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="reproduction", show_default=True)
@click.option(
    "--part",
    default="paper",
    show_default=True,
    help="Or default; for acts also accurate, fine-tuning, starter; for topics also proposals, emerging, reasons.",
)
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Not for the paper's tables.")
@click.option("--conversations", type=click.IntRange(20), help="To sample for the topic paper. Default: all.")
@click.option("--jobs", type=click.IntRange(1), default=1, show_default=True, help="Number of concurrent runs.")
def reproduce(
    task: str, corpora: Path, lists: Path | None, out: Path, part: str, seeds: int, conversations: int | None, jobs: int
) -> None:
    """Run a paper's experiments, or our own, and write the tables. Run it again to resume."""
    if not all(map(find_spec, ("sklearn", "matplotlib", "nltk"))):
        raise TurnstreamError("this command needs the `reproduce` extra: pip install '.[reproduce]' in a checkout")
    from training.reproduce.acts import paper_tables as act_paper_tables
    from training.reproduce.acts import preset_tables
    from training.reproduce.acts.starter import evaluation as starter_evaluation
    from training.reproduce.runner import ExperimentRunner
    from training.reproduce.topics import contact_reasons, default_tables, emerging, proposals
    from training.reproduce.topics import paper_tables as topic_paper_tables

    runner = ExperimentRunner(out, jobs)
    list_directory = lists or SHIPPED_KEYWORD_LISTS
    parts_by_task: dict[str, dict[str, Callable[[], Iterator[str]]]] = {
        "acts": {
            "paper": lambda: act_paper_tables.build_tables(corpora, runner),
            "default": lambda: preset_tables.build_preset_table(corpora, runner, "default", seeds),
            "accurate": lambda: preset_tables.build_preset_table(corpora, runner, "accurate", seeds),
            "fine-tuning": lambda: preset_tables.build_fine_tuning_table(corpora, runner, seeds),
            "starter": lambda: starter_evaluation.build_tables(corpora),
        },
        "topics": {
            "paper": lambda: topic_paper_tables.build_tables(corpora, list_directory, runner, conversations),
            "default": lambda: default_tables.build_tables(corpora, list_directory, runner, seeds),
            "proposals": lambda: proposals.build_tables(corpora, runner, seeds),
            "emerging": lambda: emerging.build_tables(corpora, runner),
            "reasons": lambda: contact_reasons.build_tables(corpora, list_directory, runner, seeds),
        },
    }
    parts = parts_by_task[task]
    if part not in parts:
        raise TurnstreamError(f"--part {part} is not valid for {task}; choose one of {', '.join(parts)}")
    tables = "\n".join(parts[part]())
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{task}-{part}.md").write_text(tables, encoding="utf-8")
    click.echo(tables)
