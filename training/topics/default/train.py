"""The entry points of the default method: a model from the topic list alone, and one trained on transcripts."""

from collections.abc import Sequence

import numpy as np

from models.bundles.bundle import ModelCard, ModelInfo
from models.features.word_tokenizer import WordTokenizer
from models.networks.topic_filter import TopicFilter
from training.data.corpus import Corpus
from training.data.keywords import SpecialLabel, match_keywords, subsample_corpus
from training.data.lexicon import build_lexicon
from training.data.static_embeddings import NO_EMBEDDINGS, StaticEmbeddings
from training.data.topic_list import Topic
from training.topics.corrections import merge_corrections
from training.topics.default.ambiguity import find_ambiguous_keywords
from training.topics.default.features import extract_features
from training.topics.default.request_words import REQUEST_WORDS
from training.topics.default.seeds import build_seed_model, set_decisions
from training.topics.default.speakers import SpeakerRoles, build_default_roles, infer_roles
from training.topics.default.student import distill_student, initialize_student
from training.topics.default.teacher import TeacherTrainer
from training.topics.default.word_vectors import HashedWordVectors
from training.trained_model import TrainedModel, create_card

MAX_TURNS = 150_000  # a larger sample costs more and does not improve accuracy
MAX_CORPUS_WORDS = 10_000
MAX_POSTERIOR_SIZE = 25_000_000  # turns times topics, which bounds memory
SIMILARITY_THRESHOLD = 0.2  # higher than for the list alone, because learnt terms replace the weakest seed evidence
LIST_CORPUS_NAME = "the topic list alone"


def build_list_model(topics: list[Topic], embeddings: StaticEmbeddings | None) -> TrainedModel:
    """Build a topic model from `topics` alone. Without `embeddings` it recognizes only the list's own words."""
    lexicon = build_lexicon(topics)
    roles = build_default_roles()
    model = build_seed_model(topics, lexicon, embeddings or HashedWordVectors(topics, lexicon), roles, REQUEST_WORDS)
    model.network.is_request_word[list(map(model.tokenizer.encode_word, REQUEST_WORDS))] = 1
    card = create_card(Corpus(LIST_CORPUS_NAME, []), _describe_settings(embeddings))
    return _assemble_model(model.network, model.tokenizer, roles, topics, card)


def train_topic_model(
    corpus: Corpus,
    topics: list[Topic],
    embeddings: StaticEmbeddings | None,
    seed: int,
    corrected_corpus: Corpus | None = None,
) -> TrainedModel:
    """Train a topic model on `corpus`. The only labels that it reads are those of `corrected_corpus`."""
    card = create_card(corpus, _describe_settings(embeddings) | {"seed": seed})
    rng = np.random.default_rng(seed)
    corpus, corrected_labels = merge_corrections(corpus, corrected_corpus, topics)
    max_turns = max(len(corrected_labels), min(MAX_TURNS, MAX_POSTERIOR_SIZE // len(topics)))
    matches = subsample_corpus(match_keywords(topics, corpus), seed, len(corrected_labels), max_turns)
    corpus = matches.corpus
    lexicon = matches.lexicon
    corrections = np.full(len(corpus.turns), SpecialLabel.UNLABELLED)
    corrections[: len(corrected_labels)] = corrected_labels

    roles = infer_roles(matches)
    words = corpus.find_common_words(MAX_CORPUS_WORDS, lexicon.split_words)
    vectors = embeddings or HashedWordVectors(topics, lexicon, corpus.texts)
    model = build_seed_model(topics, lexicon, vectors, roles, words)
    model.network.seed_encoder.similarity_threshold.fill_(SIMILARITY_THRESHOLD)
    features = extract_features(corpus, model, roles.mark_responders(corpus), corrections)
    teacher = TeacherTrainer(features, rng).train()
    network = initialize_student(model.network, features, teacher)
    distill_student(network, features, teacher, rng)
    ambiguous_keywords = find_ambiguous_keywords(matches, features.is_responder, teacher.posteriors.smoothed)
    set_decisions(network.seed_encoder, topics, model.tokenizer, ambiguous_keywords)
    trained = _assemble_model(network.eval(), model.tokenizer, roles, topics, card)
    trained.info.ambiguous_keywords = ambiguous_keywords
    return trained


def _describe_settings(embeddings: StaticEmbeddings | None) -> dict[str, str | int]:
    return {"method": "default", "embeddings": embeddings.name if embeddings else NO_EMBEDDINGS}


def _assemble_model(
    network: TopicFilter, tokenizer: WordTokenizer, roles: SpeakerRoles, topics: Sequence[Topic], card: ModelCard
) -> TrainedModel:
    info = ModelInfo(
        card=card,
        network_config={},
        labels=[*(topic.name for topic in topics), None],
        roles=roles.names,
        words=list(tokenizer.words),
        keywords={topic.name: topic.keywords for topic in topics},
    )
    return TrainedModel("topics", network, info, lexicon=tokenizer.lexicon)
