"""The vocabulary and the seed encoder of a topic list, and with them the network from the list alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch

from models.features.word_tokenizer import FIRST_LISTED_ID, UNKNOWN_ID, WordTokenizer
from models.features.words import Lexicon
from models.networks.topic_features import WILDCARD_ID, SeedEncoder
from models.networks.topic_filter import TopicFilter, TopicFilterConfig
from training.data.clustering import normalize_rows
from training.data.static_embeddings import StaticEmbeddings
from training.data.topic_list import Topic
from training.topics.default.speakers import SpeakerRoles
from training.topics.default.word_vectors import WordVectors

NORM_INFLATION = 1.3  # the norm of a sum of word vectors, over the norm that it would have if they were orthogonal
NORM_UNIT = 2.0  # in median word norms
SIMILARITY_THRESHOLD = 0.15
INFLECTION_HITS = 0.5  # for a form other than the listed one, as "check" is for "checks"
PHRASE_HITS = 1.5
VETO = -4096.0  # a keyword's decision value for other topics, which outweighs all keywords of an utterance
RESPONDER_WEIGHT = 0.3  # of the evidence in an agent's turn
SWITCH_LOGIT = -14.0
SEED_SWITCH_LOGIT = 14.0  # added to a requester's switch logit at full seed strength


@dataclass(frozen=True)
class SeedModel:
    """A network that has learnt nothing from transcripts, with what training needs to continue from it."""

    network: TopicFilter
    tokenizer: WordTokenizer
    term_word_count: int  # the token IDs below this are special tokens, keyword forms and the transcripts' words
    word_vectors: np.ndarray  # by token ID
    has_pretrained_vectors: bool


def build_seed_model(
    topics: Sequence[Topic], lexicon: Lexicon, vectors: WordVectors, speakers: SpeakerRoles, corpus_words: Sequence[str]
) -> SeedModel:
    """Build the network of `topics`. Its vocabulary has their words, `corpus_words` and the words of `vectors`."""
    keywords = [keyword for topic in topics for keyword in topic.keywords]
    list_words = [word for topic in topics for text in topic.texts for word in lexicon.split_words(text)]
    keyword_words = [*lexicon.lemmas_by_form.values(), *chain.from_iterable(map(lexicon.split_words, keywords))]
    other_words = [*corpus_words, *filter(str.isalpha, list_words), *vectors.common_words]
    forms = list(dict.fromkeys([*keyword_words, *filter(lexicon.find_lemma, other_words)]))
    tokenizer = WordTokenizer(list(dict.fromkeys([*forms, *other_words])), lexicon)
    phrases = _list_phrases(topics, tokenizer)
    config = TopicFilterConfig(
        vocab_size=tokenizer.size,
        num_labels=len(topics) + 1,
        num_roles=len(speakers.names),
        keyword_form_count=FIRST_LISTED_ID + len(forms),
        phrase_count=len(phrases),
        phrase_length=max((len(lemma_ids) for _, lemma_ids in phrases), default=0),
    )
    network = TopicFilter(config).eval()
    word_vectors = _embed_vocabulary(tokenizer, vectors)
    _set_projections(network.seed_encoder, _embed_topics(topics, lexicon, vectors), word_vectors)
    _set_word_hits(network.seed_encoder, topics, tokenizer)
    _set_phrase_hits(network.seed_encoder, phrases)
    set_decisions(network.seed_encoder, topics, tokenizer, {})
    with torch.no_grad():
        network.speaker_controls[:, 1] = SWITCH_LOGIT
        network.speaker_controls[0, 2] = SEED_SWITCH_LOGIT
        network.evidence_weights[:, 0] = torch.tensor([1, RESPONDER_WEIGHT])
        network.responder_table.copy_(torch.from_numpy(speakers.responder_table))
    term_word_count = FIRST_LISTED_ID + len({*forms, *corpus_words})
    return SeedModel(network, tokenizer, term_word_count, word_vectors, isinstance(vectors, StaticEmbeddings))


def set_decisions(
    encoder: SeedEncoder, topics: Sequence[Topic], tokenizer: WordTokenizer, ambiguous: Mapping[str, Sequence[str]]
) -> None:
    """Make each keyword decide its topic, unless `ambiguous` lists it for that topic, and veto all other topics."""
    ambiguous_keywords = {
        (topic_index, _encode_lemmas(keyword, tokenizer))
        for topic_index, topic in enumerate(topics)
        for keyword in ambiguous.get(topic.name, ())
    }
    words = [(lemma_id,) for lemma_id in encoder.lemma_ids[:, 0].tolist()]
    phrases = [lemma_ids for _, lemma_ids in _list_phrases(topics, tokenizer)]
    for table, lemma_ids_by_row in ((encoder.word_hits, words), (encoder.phrase_hits, phrases)):
        is_keyword = table[:, : len(topics)] > 0
        values = is_keyword.float()
        for row, topic_index in is_keyword.nonzero().tolist():
            if (topic_index, lemma_ids_by_row[row]) in ambiguous_keywords:
                values[row, topic_index] = 0
        is_vetoed = is_keyword.sum(1, keepdim=True) > is_keyword.long()
        table[:, len(topics) :] = values.masked_fill(is_vetoed, VETO)


def _encode_lemmas(text: str, tokenizer: WordTokenizer) -> tuple[int, ...]:
    return tuple(tokenizer.encode_word(lemma) if lemma else 0 for lemma in tokenizer.lexicon.split_lemmas(text))


def _list_phrases(topics: Sequence[Topic], tokenizer: WordTokenizer) -> list[tuple[int, tuple[int, ...]]]:
    """Return the topic index and the lemma IDs of each distinct keyword that has several words."""
    keywords = (
        (topic_index, _encode_lemmas(keyword, tokenizer))
        for topic_index, topic in enumerate(topics)
        for keyword in topic.keywords
    )
    return [(topic_index, lemma_ids) for topic_index, lemma_ids in dict.fromkeys(keywords) if len(lemma_ids) > 1]


def _embed_vocabulary(tokenizer: WordTokenizer, vectors: WordVectors) -> np.ndarray:
    """Return the vector of each token ID in units of NORM_UNIT. Symbols and special tokens are zeros."""
    is_word = np.array([any(map(str.isalpha, word)) for word in tokenizer.words], np.float32)
    word_vectors = vectors.embed_words(tokenizer.words) * is_word[:, None] / (NORM_UNIT * vectors.median_norm)
    return np.pad(word_vectors, ((FIRST_LISTED_ID, 0), (0, 0)))


def _embed_topics(topics: Sequence[Topic], lexicon: Lexicon, vectors: WordVectors) -> np.ndarray:
    """Return the unit centroid of each topic's name, keywords, description and examples."""
    centroids = []
    for topic in topics:
        text_vectors = [vectors.embed_words(lexicon.split_words(text)).sum(0) for text in topic.texts]
        centroids.append(normalize_rows(np.array(text_vectors)).sum(0))
    return normalize_rows(np.array(centroids))


def _set_projections(encoder: SeedEncoder, centroids: np.ndarray, word_vectors: np.ndarray) -> None:
    squared_norms = NORM_INFLATION**2 * (word_vectors**2).sum(1)
    squared_norms[UNKNOWN_ID] = (NORM_INFLATION / NORM_UNIT) ** 2
    encoder.word_projections.copy_(torch.from_numpy(np.column_stack([word_vectors @ centroids.T, squared_norms])))
    encoder.similarity_threshold.fill_(SIMILARITY_THRESHOLD)


def _set_word_hits(encoder: SeedEncoder, topics: Sequence[Topic], tokenizer: WordTokenizer) -> None:
    for token_id, form in enumerate(tokenizer.words[: encoder.keyword_form_count - FIRST_LISTED_ID], FIRST_LISTED_ID):
        encoder.lemma_ids[token_id] = tokenizer.encode_word(tokenizer.lexicon.find_lemma(form) or form)
    for topic_index, topic in enumerate(topics):
        word_ids = [token_ids[0] for token_ids in map(tokenizer.encode_text, topic.keywords) if len(token_ids) == 1]
        is_form = torch.isin(encoder.lemma_ids[:, 0], encoder.lemma_ids[word_ids])
        encoder.word_hits[is_form, topic_index] = INFLECTION_HITS
        encoder.word_hits[word_ids, topic_index] = 1


def _set_phrase_hits(encoder: SeedEncoder, phrases: Sequence[tuple[int, tuple[int, ...]]]) -> None:
    encoder.phrase_lemma_ids.fill_(WILDCARD_ID)
    for phrase_index, (topic_index, lemma_ids) in enumerate(phrases):
        encoder.phrase_lemma_ids[: len(lemma_ids), phrase_index] = torch.tensor(lemma_ids)
        encoder.phrase_hits[phrase_index, topic_index] = PHRASE_HITS
