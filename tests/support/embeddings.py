"""Tiny static embeddings in the Model2Vec layout, so that tests download nothing."""

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from models.features.words import split_words
from tests.support.data import ACT_TEMPLATES, TOPIC_WORDS
from training.data.static_embeddings import ENGLISH_EMBEDDINGS, MULTILINGUAL_EMBEDDINGS

DIMENSIONS = 32
# In the embeddings, but in no generated conversation and no keyword list.
SYNONYMS = {"billing": "reimbursement", "delivery": "shipment", "login": "credentials"}


def save_tiny_embeddings(directory):
    """Save embeddings in which each topic's words are similar and other words are short, and return their path."""
    rng = np.random.default_rng(0)
    vectors = {"[UNK]": np.ones(DIMENSIONS)}
    templates = " ".join(template for templates in ACT_TEMPLATES.values() for template in templates)
    for word in split_words(templates):
        vectors[word] = rng.normal(0, 0.02, DIMENSIONS)
    for topic_index, (topic, words) in enumerate(TOPIC_WORDS.items()):
        for word in (topic, *words, SYNONYMS[topic]):
            vectors[word] = np.eye(DIMENSIONS)[topic_index] + rng.normal(0, 0.1, DIMENSIONS)
    tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(vectors)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    directory.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(directory / "tokenizer.json"))
    safetensors.numpy.save_file({"embeddings": np.float32(list(vectors.values()))}, directory / "model.safetensors")
    return str(directory)


def create_offline_variables(cache_directory):
    """Return environment variables under which Hugging Face is offline and both default embeddings are tiny."""
    for name in (ENGLISH_EMBEDDINGS, MULTILINGUAL_EMBEDDINGS):
        model_directory = cache_directory / f"models--{name.replace('/', '--')}"
        save_tiny_embeddings(model_directory / "snapshots" / "tiny")
        (model_directory / "refs").mkdir(exist_ok=True)
        (model_directory / "refs" / "main").write_text("tiny")
    return {"HF_HUB_CACHE": str(cache_directory), "HF_HUB_OFFLINE": "1"}
