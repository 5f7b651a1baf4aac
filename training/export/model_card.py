"""`MODEL_CARD.md`: the training data, licence, settings and scores of each model in a bundle."""

from typing import Any

import msgspec

from models.bundles.bundle import Bundle, ModelInfo, Task


def attach_model_card(bundle: Bundle, task: Task, info: ModelInfo) -> Bundle:
    """Return `bundle` with `info` as the metadata of `task`, and with a regenerated `MODEL_CARD.md`."""
    updated = Bundle({**bundle.files, f"{task}/model.json": msgspec.json.encode(info)})
    sections = [_format_section(section_task, updated.read_model_info(section_task)) for section_task in updated.tasks]
    return Bundle({**updated.files, "MODEL_CARD.md": "\n".join(["# Model card\n", *sections]).encode()})


def _format_section(task: Task, info: ModelInfo) -> str:
    card = info.card
    scalars = {key: value for key, value in info.network_config.items() if not isinstance(value, list | dict | None)}
    lines = [
        f"## {task.capitalize()}\n",
        f"- Data: {card.corpus_name}, {card.conversation_count:,} conversations, {card.utterance_count:,} utterances",
        f"- Credit: {card.credit or 'not stated'}",
        f"- Licence: {card.licence or 'not stated'}",
        f"- Labels: {', '.join(f'`{label}`' for label in info.labels if label is not None)}",
        f"- Settings: {_format_pairs(card.settings)}",
        f"- Network: {_format_pairs(scalars)}",
        *(f"- Scores on {split} data: {_format_pairs(scores)}" for split, scores in card.scores.items()),
    ]
    return "\n".join(lines) + "\n"


def _format_pairs(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {value:g}" if isinstance(value, float) else f"{key} {value}" for key, value in values.items()
    )
