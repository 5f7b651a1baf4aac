"""The network and training hyperparameters of each `--preset`."""

from dataclasses import dataclass

from models.networks.acts import ActNetworkConfig
from models.networks.paper.acts import PaperActNetworkConfig
from training.optimization.trainer import TrainingConfig

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Preset:
    """Hyperparameters that do not depend on the corpus or on the pretrained encoder."""

    network_config: ActNetworkConfig | PaperActNetworkConfig
    training_config: TrainingConfig
    max_words: int = 6000


PRESETS = {
    "default": Preset(ActNetworkConfig(), TrainingConfig(rdrop_weight=2)),
    "accurate": Preset(
        ActNetworkConfig(dropout=0.2),
        TrainingConfig(
            epochs=2, min_steps=100, turns_per_step=384, learning_rate=1e-3, muon_learning_rate=2e-3, word_dropout=0
        ),
    ),
    "paper": Preset(
        PaperActNetworkConfig(),
        TrainingConfig(epochs=40, turns_per_step=256, window_size=16, learning_rate=0.1, sort_by_length=True),
    ),
}
