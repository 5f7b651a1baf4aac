"""Joining of a message whose text is a list of parts."""

from typing import Any

_REASONING_TYPES = frozenset(("reasoning", "reasoning_text", "summary_text", "thinking"))
_BLOCK_TYPES = frozenset((None, "text", "input_text", "output_text"))


def join_text_parts(parts: list[Any]) -> str | None:
    """Join the spoken parts, ignoring images, tool calls and a model's reasoning.

    Blocks of text are joined with line breaks. Styled spans, such as Telegram's `bold` and `link`, are parts of one
    sentence and contain their own spaces.
    """
    texts = []
    separator = "\n"
    for part in parts:
        text = _get_spoken_text(part) if isinstance(part, dict) else part
        if text is not None:
            texts.append(text)
            if isinstance(part, dict) and part.get("type") not in _BLOCK_TYPES:
                separator = ""
    return separator.join(texts) or None


def _get_spoken_text(part: dict[str, Any]) -> Any:
    if part.get("type") in _REASONING_TYPES or part.get("thought") is True:
        return None
    text = part.get("text")
    return text["value"] if isinstance(text, dict) else text  # OpenAI's Assistants API wraps the string
