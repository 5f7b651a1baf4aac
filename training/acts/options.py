"""The options of act training."""

from dataclasses import dataclass

from models.bundles.bundle import Bundle
from training.acts.presets import DEFAULT_ENCODER
from training.acts.tagset import TagSet
from training.acts.variants import FULL_MODEL


@dataclass(frozen=True, kw_only=True)
class ActTrainingOptions:
    """The options of `turnstream-train acts` that affect the model."""

    preset: str = "default"
    variant: str = FULL_MODEL  # for the `paper` preset
    encoder: str = DEFAULT_ENCODER  # for the `accurate` preset
    parent: Bundle | None = None  # the model to fine-tune
    tags: TagSet | None = None
    seed: int = 0
