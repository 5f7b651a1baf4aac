"""Small bundles of every act preset and topic method, trained on generated conversations."""

from copy import replace
from unittest import mock

import torch

from models.features.tokenization import tokenize
from models.networks.paper.acts import PaperActNetworkConfig
from tests.support.data import TOPIC_WORDS, build_corpus, generate_labelled_conversations
from tests.support.embeddings import save_tiny_embeddings
from training.acts.options import ActTrainingOptions
from training.acts.presets import DEFAULT_ENCODER, PRESETS, Preset
from training.acts.train import train_act_model
from training.data.static_embeddings import load_embeddings
from training.data.topic_list import Topic
from training.export.bundle_writer import build_bundle
from training.topics.default.train import build_list_model, train_topic_model
from training.topics.paper.train import PaperTrainer

BUNDLE_KINDS = [*PRESETS, "topics-default", "topics-list", "topics-paper"]
TOPICS = [Topic(name, [*words[:2], f"my {words[2]}"]) for name, words in TOPIC_WORDS.items()]
# At its full size, this preset trains for minutes: on generated conversations, the dev loss falls in every epoch.
SMALL_PAPER_PRESET = Preset(
    PaperActNetworkConfig(embedding_size=32, hidden_size=32, attention_size=16, conversation_size=32),
    replace(PRESETS["paper"].training_config, epochs=5, turns_per_step=64),
)


def save_tiny_encoder(directory):
    """Save a BERT with random weights in the Hugging Face layout, and return its path."""
    import transformers

    words = sorted({word for record in generate_labelled_conversations(20) for word in tokenize(record["text"])})
    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(directory)
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    return str(directory)


def train_bundle(kind, directory):
    """Train the bundle of one of `BUNDLE_KINDS`. `directory` receives its pretrained encoder or embeddings."""
    if kind in PRESETS:
        encoder = save_tiny_encoder(directory) if kind == "accurate" else DEFAULT_ENCODER
        corpus = build_corpus(generate_labelled_conversations(20))
        dev = build_corpus(generate_labelled_conversations(20, seed=1))
        with mock.patch.dict(PRESETS, paper=SMALL_PAPER_PRESET):
            return build_bundle(train_act_model(corpus, dev, ActTrainingOptions(preset=kind, encoder=encoder)))
    corpus = build_corpus(generate_labelled_conversations(80))
    if kind == "topics-paper":
        return build_bundle(PaperTrainer(corpus, TOPICS, seed=0).train())
    embeddings = load_embeddings(save_tiny_embeddings(directory))
    if kind == "topics-list":
        return build_bundle(build_list_model(TOPICS, embeddings))
    return build_bundle(train_topic_model(corpus, TOPICS, embeddings, seed=0))
