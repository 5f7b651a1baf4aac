from itertools import batched

import pytest

from models.bundles.bundle import load_bundle
from models.features.tokenization import tokenize
from models.features.words import split_words
from tests.support.bundles import TOPICS
from tests.support.commands import run_command
from tests.support.data import generate_labelled_conversations, write_jsonl
from tests.support.secrets import PRIVATE_TEXT, RARE_TEXT, SECRETS, find_leaked_secrets, plant_secrets
from training.data.corpus import Corpus, Turn, read_corpus
from training.export.bundle_writer import build_bundle
from training.topics.default.train import train_topic_model
from training.topics.paper.train import PaperTrainer


def write_planted_transcripts(directory, conversation_count):
    return write_jsonl(directory / "planted.jsonl", plant_secrets(generate_labelled_conversations(conversation_count)))


def read_planted_corpus(directory, conversation_count):
    return read_corpus(str(write_planted_transcripts(directory, conversation_count)))


@pytest.mark.parametrize("split_text", [tokenize, split_words])
@pytest.mark.parametrize("conversation_count", [1, 3, 40])
def test_vocabulary_has_no_private_text_or_rare_word(tmp_path, conversation_count, split_text):
    words = read_planted_corpus(tmp_path, conversation_count).find_common_words(1000, split_text)
    assert [secret for secret in SECRETS if secret in " ".join(words)] == []
    assert ("invoice" in words) == (conversation_count == 40)


def test_copies_and_chunks_of_a_conversation_count_once(tmp_path):
    copies = Corpus("copies", [[Turn(RARE_TEXT, "Ottoline")]] * 10)
    turns = [Turn(f"{RARE_TEXT} {index}", "Ottoline", conversation_id="c1") for index in range(20)]
    chunks = Corpus("chunks", list(batched(turns, 2, strict=True)))
    for corpus in (copies, chunks):
        assert corpus.find_common_words(1000) == corpus.find_roles() == []


def test_roles_exclude_addresses_and_numbers():
    speakers = ["agent", "speaker_01", "help@example.com", "+44 20 7946 0018"]
    corpus = Corpus("calls", [[Turn(f"{PRIVATE_TEXT} {index}", name) for name in speakers] for index in range(9)])
    assert corpus.find_roles() == ["agent", "speaker_01"]


def test_paper_topic_model_has_no_secrets(tmp_path):
    info = PaperTrainer(read_planted_corpus(tmp_path, 40), TOPICS, seed=0).trained_model.info
    assert "invoice" in info.words
    assert [secret for secret in SECRETS if secret in " ".join(info.words)] == []


@pytest.mark.slow
def test_act_bundle_fine_tuned_on_a_small_corpus_has_no_secrets(tmp_path):
    train_path = write_planted_transcripts(tmp_path, 3)
    run_command("turnstream-train", "acts", "--train", train_path, "--fine-tune", "sgd", "--out", tmp_path / "model")
    assert find_leaked_secrets(load_bundle(tmp_path / "model")) == []


@pytest.mark.slow
def test_topic_bundle_with_corrections_on_a_small_corpus_has_no_secrets(tmp_path):
    corpus = read_planted_corpus(tmp_path, 3)
    corrected_corpus = read_corpus(str(tmp_path / "planted.jsonl"), ["topic"])
    trained = train_topic_model(corpus, TOPICS, None, seed=0, corrected_corpus=corrected_corpus)
    assert find_leaked_secrets(build_bundle(trained)) == []
