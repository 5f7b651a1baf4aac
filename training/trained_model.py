"""A trained PyTorch network with its metadata: the output of training and the input of export."""

from dataclasses import dataclass
from typing import Any

import safetensors.torch

from models.bundles.bundle import Bundle, ModelCard, ModelInfo, Task
from models.features.tokenization import SubwordTokenizer, Tokenizer, Vocabulary
from models.features.word_tokenizer import WordTokenizer
from models.features.words import Lexicon
from models.networks.serialization import TaskNetwork, build_network, load_stored_weights
from training.data.corpus import Corpus


@dataclass
class TrainedModel:
    """One task's network. Export fills in `info.network_config`."""

    task: Task
    network: TaskNetwork
    info: ModelInfo
    tokenizer_json: bytes | None = None  # set only for a pretrained encoder
    lexicon: Lexicon | None = None  # set only for a `TopicFilter`

    def build_tokenizer(self) -> Tokenizer:
        """Build the tokenizer whose IDs the network reads."""
        if self.lexicon:
            return WordTokenizer(self.info.words, self.lexicon)
        return SubwordTokenizer(self.tokenizer_json) if self.tokenizer_json else Vocabulary(self.info.words)


def load_trained_model(bundle: Bundle, task: Task) -> TrainedModel:
    """Load the `task` network of `bundle` in evaluation mode."""
    info = bundle.read_model_info(task)
    network = build_network(task, info.network_config)
    load_stored_weights(network, safetensors.torch.load(bundle.get_file(f"{task}/weights.safetensors")))
    tokenizer_json = bundle.files.get(f"{task}/tokenizer.json")
    return TrainedModel(task, network.eval(), info, tokenizer_json, bundle.read_lexicon(task))


def create_card(corpus: Corpus, settings: dict[str, Any]) -> ModelCard:
    """Create the card of a model trained on `corpus`, without credit, licence or scores."""
    return ModelCard(
        corpus_name=corpus.name,
        conversation_count=len(corpus.conversations),
        utterance_count=len(corpus.turns),
        credit=None,
        licence=None,
        settings=settings,
    )
