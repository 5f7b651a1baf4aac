"""Pretrained static token embeddings in the Model2Vec layout: `model.safetensors` and `tokenizer.json`."""

import sys
from collections.abc import Sequence
from functools import cached_property
from itertools import batched, chain
from pathlib import Path

import huggingface_hub
import numpy as np
import orjson
import safetensors.numpy
from huggingface_hub import constants
from scipy import sparse
from tokenizers import Tokenizer

from models.errors import TurnstreamError
from models.features.words import split_words
from training.data.language import Language, detect_language, sample_words

ENGLISH_EMBEDDINGS = "minishlab/potion-base-8M"
MULTILINGUAL_EMBEDDINGS = "minishlab/potion-multilingual-128M"
NO_EMBEDDINGS = "none"
MAX_COMMON_WORDS = 20_000
MAX_TEXT_CHARACTERS = 4096
MIN_ENGLISH_COVERAGE = 0.7  # the fraction of a text's words that must be single tokens of the English model

_WEIGHTS_FILE = "model.safetensors"
_TOKENIZER_FILE = "tokenizer.json"
_BATCH_SIZE = 8192
_WORD_START = "▁"  # SentencePiece's marker


class EmbeddingsDownloadError(TurnstreamError):
    """A model is not in the local Hugging Face cache and cannot be downloaded."""


class StaticEmbeddings:
    """One vector for each token. A vector's norm is the token's weight, so function words are short."""

    def __init__(self, name: str, directory: Path) -> None:
        self.name = name  # never a full local path, so a model card can hold it
        settings = orjson.loads((directory / _TOKENIZER_FILE).read_bytes())
        self._tokenizer = Tokenizer.from_str(orjson.dumps(settings | {"padding": None, "truncation": None}).decode())
        self._vectors = _read_vectors(directory / _WEIGHTS_FILE)
        if self._vectors.ndim != 2 or len(self._vectors) < self._tokenizer.get_vocab_size():
            raise ValueError(
                f"{self._tokenizer.get_vocab_size()} tokens, but embeddings of shape {self._vectors.shape}"
            )
        self.dimensions: int = self._vectors.shape[1]
        self.median_norm = float(np.median(np.linalg.norm(self._vectors[:MAX_COMMON_WORDS], axis=1)))
        model = settings["model"]
        self._unknown_id = model.get("unk_id", self._tokenizer.token_to_id(model.get("unk_token") or ""))

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Return the sum of each word's token vectors, as float32 [words, dimensions]. An unknown word is zeros."""
        return self._sum_token_vectors([word.removeprefix("'") for word in words])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text, as float32 [texts, dimensions]. A text with no known token is zeros."""
        vectors = self._sum_token_vectors(texts)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9))

    def compute_coverage(self, words: Sequence[str]) -> float:
        """Return the fraction of `words` that are a single known token, or 1 if there are none."""
        return float(np.mean([len(token_ids) == 1 for token_ids in self._encode_texts(words)])) if words else 1.0

    @cached_property
    def common_words(self) -> list[str]:
        """The model's first `MAX_COMMON_WORDS` whole lower-case words. Model2Vec orders tokens by frequency."""
        tokens = [self._tokenizer.id_to_token(token_id) or "" for token_id in range(self._tokenizer.get_vocab_size())]
        marks_word_starts = any(token.startswith(_WORD_START) for token in tokens)
        words: dict[str, None] = {}
        for token in tokens:
            word = token.removeprefix(_WORD_START)
            is_whole_word = not marks_word_starts or token != word or len(word) == 1
            if is_whole_word and word.isalpha() and split_words(word) == [word]:
                words[word] = None
            if len(words) == MAX_COMMON_WORDS:
                break
        return list(words)

    def _encode_texts(self, texts: Sequence[str]) -> list[list[int]]:
        truncated = [text[:MAX_TEXT_CHARACTERS].encode(errors="ignore").decode() for text in texts]
        encodings = self._tokenizer.encode_batch_fast(truncated, add_special_tokens=False)
        return [[token_id for token_id in encoding.ids if token_id != self._unknown_id] for encoding in encodings]

    def _sum_token_vectors(self, texts: Sequence[str]) -> np.ndarray:
        sums = [np.zeros((0, self.dimensions), np.float32)]
        for batch in batched(texts, _BATCH_SIZE, strict=False):
            rows = self._encode_texts(batch)
            columns = np.fromiter(chain.from_iterable(rows), np.int64)
            entries = (np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, rows)]))
            sums.append(sparse.csr_array(entries, (len(rows), len(self._vectors))) @ self._vectors)
        return np.concatenate(sums)


def _read_vectors(path: Path) -> np.ndarray:
    tensors = safetensors.numpy.load_file(path)
    vectors = tensors["embeddings"].astype(np.float32, copy=False)
    if "mapping" in tensors:  # a model with a quantized vocabulary shares rows between tokens
        vectors = vectors[tensors["mapping"]]
    if "weights" in tensors:
        vectors = vectors * tensors["weights"].astype(np.float32)[:, None]
    return vectors


def load_embeddings(name: str) -> StaticEmbeddings:
    """Load the directory or Hugging Face model `name`. Raise TurnstreamError if it is unavailable or invalid."""
    if Path(name).is_dir():
        directory = Path(name)
        public_name = directory.resolve().name
    else:
        directory = _download_model(name)
        public_name = name
    try:
        return StaticEmbeddings(public_name, directory)
    except Exception as error:  # tokenizers raises the base class
        raise TurnstreamError(
            f"{name} is not a Model2Vec model ({type(error).__name__}: {error}). "
            f'Expected {_TOKENIZER_FILE}, and {_WEIGHTS_FILE} with a tensor named "embeddings".'
        ) from None


def select_embeddings(name: str | None, texts: Sequence[str]) -> StaticEmbeddings | None:
    """Return the embeddings for the `--embeddings` value `name`, or the default for `texts` if `name` is None.

    Return None for `NO_EMBEDDINGS`, and with a notice on stderr if the default cannot be downloaded.
    """
    if name is not None:
        return None if name == NO_EMBEDDINGS else load_embeddings(name)
    try:
        return load_default_embeddings(texts)
    except EmbeddingsDownloadError as error:
        print(f"{error} Continuing without pretrained embeddings, which is less accurate.", file=sys.stderr)
        return None


def load_default_embeddings(texts: Sequence[str]) -> StaticEmbeddings:
    """Load the English default if `texts` are English, and otherwise the multilingual one."""
    if detect_language(texts) is Language.ENGLISH:
        english = load_embeddings(ENGLISH_EMBEDDINGS)
        if english.compute_coverage(sample_words(texts)) >= MIN_ENGLISH_COVERAGE:
            return english
    return load_embeddings(MULTILINGUAL_EMBEDDINGS)


def _download_model(name: str) -> Path:
    """Return the cache directory of the model `name`. A cached model needs no network access."""
    file_names = (_TOKENIZER_FILE, _WEIGHTS_FILE)
    try:
        paths = [huggingface_hub.try_to_load_from_cache(name, file_name) for file_name in file_names]
        if not all(isinstance(path, str) for path in paths):
            # Unlike a download, this request is not retried, so an unreachable hub fails quickly.
            url = huggingface_hub.hf_hub_url(name, _TOKENIZER_FILE)
            huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
            print(f"downloading {name} from Hugging Face", file=sys.stderr)
            paths = [huggingface_hub.hf_hub_download(name, file_name) for file_name in file_names]
    except Exception as error:  # the hub raises HTTP, OS and validation errors; their messages can hold proxy URLs
        raise EmbeddingsDownloadError(
            f"{name} is not a directory and cannot be downloaded from Hugging Face ({type(error).__name__}). "
            f"To work offline, copy the model's {_TOKENIZER_FILE} and {_WEIGHTS_FILE} to a directory "
            "and pass it as --embeddings."
        ) from None
    return Path(str(paths[0])).parent
