import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from models.errors import TurnstreamError
from models.inference.model import LoadedModel
from tests.support.bundles import TOPICS
from tests.support.data import TOPIC_WORDS, build_corpus, generate_labelled_conversations, write_jsonl
from tests.support.embeddings import save_tiny_embeddings
from training.data.batching import EncodedCorpus, Span
from training.data.corpus import Corpus, Turn
from training.data.keywords import match_keywords
from training.data.static_embeddings import load_embeddings
from training.evaluation.scoring import score_model
from training.optimization.forward import predict_corpus
from training.reproduce import runner
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics import paper_experiments, paper_tables
from training.topics.paper import train
from training.topics.paper.embeddings import WordEmbeddings
from training.topics.paper.episodes import RepresentedCorpus
from training.topics.paper.noisy_labels import assign_noisy_labels, count_deciding_keywords
from training.topics.paper.rewards import RewardWeights
from training.topics.paper.train import Duration, PaperTrainer, RefinementConfig
from training.topics.paper.validation import RoundScores, find_best_round, score_round

TRAINING_CORPUS = build_corpus(generate_labelled_conversations(40))
HELD_OUT_CORPUS = build_corpus(generate_labelled_conversations(40, seed=1))
HELD_OUT_MATCHES = match_keywords(TOPICS, HELD_OUT_CORPUS)


@pytest.fixture(scope="module")
def embeddings(tmp_path_factory):
    return load_embeddings(save_tiny_embeddings(tmp_path_factory.mktemp("embeddings")))


@pytest.fixture
def short_training(monkeypatch):
    monkeypatch.setattr(train, "PRETRAINING_DURATION", Duration(epochs=1, min_steps=0, max_epochs=1))
    monkeypatch.setattr(train, "ROUND_DURATION", Duration(epochs=1, min_steps=0, max_epochs=1))
    monkeypatch.setattr(train, "MAX_REFINEMENT_ROUNDS", 2)


def compute_agreement(labels, other_labels):
    return np.mean(np.asarray(labels) == np.asarray(other_labels))


def test_paper_method_learns_topics(trained_bundles):
    model = LoadedModel(trained_bundles("topics-paper"))
    assert score_model(model, HELD_OUT_CORPUS)["topics"].accuracy > 0.85


def test_each_stage_matches_the_one_before_and_refinement_beats_the_noisy_labels(embeddings):
    trainer = PaperTrainer(TRAINING_CORPUS, TOPICS, 0, embeddings)
    trainer.pretrain()
    held_out = trainer.prepare_corpus(HELD_OUT_MATCHES)
    noisy_labels = assign_noisy_labels(HELD_OUT_MATCHES, trainer.embeddings)
    hlstm_labels = trainer.predict_hlstm_labels(held_out)
    assert compute_agreement(hlstm_labels, noisy_labels) > 0.95
    assert compute_agreement(trainer.predict_policy_labels(held_out), hlstm_labels) > 0.95

    list(trainer.refine())
    assert trainer.rounds[-1].change_ratio < train.CONVERGENCE_CHANGE_RATIO
    labels = trainer.predict_policy_labels(held_out)
    gold = [list(TOPIC_WORDS).index(turn.topic) for turn in HELD_OUT_CORPUS.turns]
    assert compute_agreement(labels, gold) > compute_agreement(noisy_labels, gold)
    encoded_corpus = EncodedCorpus(HELD_OUT_CORPUS, trainer.trained_model.build_tokenizer(), [])
    assert labels.equal(predict_corpus(trainer.network, encoded_corpus).argmax(-1))  # as `step` serves them


def test_pretrained_weights_are_restored_if_no_round_improves_on_them(embeddings, monkeypatch):
    monkeypatch.setattr(train, "MAX_REFINEMENT_ROUNDS", 2)
    trainer = PaperTrainer(TRAINING_CORPUS, TOPICS, 0, embeddings)
    trainer.pretrain()
    expected = {name: weight.clone() for name, weight in trainer.network.state_dict().items()}
    list(trainer.refine(RefinementConfig(RewardWeights(keywords=-3, continuity=-1))))
    assert trainer.rounds[-1].reward < trainer.rounds[0].reward
    assert trainer.trained_model.info.card.settings["round"] == 0
    torch.testing.assert_close(trainer.network.state_dict(), expected, atol=0, rtol=0)


def test_validation_reward_depends_on_the_labels_and_not_on_the_representations():
    keyword_counts = torch.tensor([[2.0, 0], [0, 0], [0, 1], [0, 0]])
    corpus = RepresentedCorpus([Span(0, 4)], torch.eye(4), keyword_counts)
    labels = torch.tensor([0, 0, 1, 1])
    expected = RoundScores(reward=(3 * 3 + 1) / 4, keyword_reward=3 * 3 / 4, change_ratio=0.5)
    for hidden in (torch.eye(4), torch.ones(4, 4)):
        assert score_round(replace(corpus, hidden=hidden), labels, torch.zeros(4)) == expected


def test_round_that_ignores_the_keywords_is_not_selected():
    rewards = [(0.4, 0.6), (0.9, 0.5), (0.9, 0.5), (1.1, 0.1)]
    rounds = [RoundScores(reward=total, keyword_reward=keywords, change_ratio=0) for total, keywords in rewards]
    assert find_best_round(rounds) == 1


def test_only_the_single_best_topic_earns_the_keyword_reward():
    corpus = Corpus("sample", [[Turn("invoice, refund, parcel"), Turn("invoice, parcel"), Turn("Okay.")]])
    assert count_deciding_keywords(match_keywords(TOPICS, corpus)).tolist() == [[2, 0, 0], [0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("has_embeddings", [True, False])
def test_nearest_topic_labels_a_turn_without_a_keyword(embeddings, has_embeddings):
    words = [word for words in TOPIC_WORDS.values() for word in words]
    word_embeddings = WordEmbeddings(words, TRAINING_CORPUS, embeddings if has_embeddings else None)
    corpus = Corpus("sample", [[Turn("depot"), Turn("captcha"), Turn("depot postcode invoice")]])
    assert assign_noisy_labels(match_keywords(TOPICS, corpus), word_embeddings).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "corpus",
    [
        TRAINING_CORPUS,
        Corpus("one turn", [[Turn("invoice parcel password")]]),
        Corpus("one long conversation", [TRAINING_CORPUS.turns]),
        Corpus(
            "low rank", [[Turn("invoice parcel password a b c"), Turn(""), Turn(f"d e {index}")] for index in range(9)]
        ),
    ],
    ids=lambda corpus: corpus.name,
)
def test_seed_determines_the_weights(short_training, corpus):
    first, second, other = (PaperTrainer(corpus, TOPICS, seed).train().network.state_dict() for seed in (0, 0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)  # this also rejects NaN
    assert not first["policy.classifier.weight"].equal(other["policy.classifier.weight"])


def test_reproduction_writes_every_table_and_both_plots(short_training, embeddings, monkeypatch, tmp_path):
    monkeypatch.setattr(paper_experiments, "load_default_embeddings", lambda texts: embeddings)
    monkeypatch.setattr(paper_tables, "KEYWORD_COUNTS", (1,))
    (tmp_path / "multiwoz").mkdir()
    for split, count in (("train", 12), ("dev", 3), ("test", 3)):
        write_jsonl(tmp_path / "multiwoz" / f"{split}.jsonl", generate_labelled_conversations(count))
    (tmp_path / "multiwoz.yaml").write_text("".join(f"{topic.name}: {topic.keywords}\n" for topic in TOPICS))
    tables = "".join(paper_tables.build_tables(tmp_path, tmp_path, ExperimentRunner(tmp_path / "output"), None))
    row_names = [*paper_tables.PUBLISHED_SCORES, *paper_tables.ABLATIONS_BY_CORPUS["multiwoz"], "1 keywords"]
    assert [name for name in row_names if f"| {name} |" not in tables] == []
    assert {path.name for path in (tmp_path / "output").glob("*.png")} == {"convergence.png", "segmentation.png"}


@pytest.fixture
def source_root(monkeypatch, tmp_path):
    """Return a directory that the experiment cache takes for the source tree."""
    root = tmp_path / "source"
    for name in ("models/network.py", "training/train.py", "training/tags.yaml"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    monkeypatch.setattr(runner, "_SOURCE_ROOT", root)
    monkeypatch.setattr(runner, "distributions", list)
    runner.hash_code.cache_clear()
    yield root
    runner.hash_code.cache_clear()


def test_cache_never_reuses_a_result_of_other_code(source_root, monkeypatch, tmp_path):
    calls = []

    def count_calls(directory) -> int:
        calls.append(directory)
        return len(calls)

    def run_experiment():
        runner.hash_code.cache_clear()  # as in a new process
        return ExperimentRunner(tmp_path / "output").run_all({0: Experiment(count_calls, tmp_path / "corpus")})[0]

    assert run_experiment() == 1
    (source_root / "models/__pycache__").mkdir()
    (source_root / "models/__pycache__/network.pyc").write_text("bytecode")
    assert run_experiment() == 1
    distribution = type("Distribution", (), {"name": "torch", "version": "1"})
    changes = [
        lambda: (source_root / "models/network.py").write_text("edited"),
        lambda: (source_root / "training/tags.yaml").write_text("edited"),
        lambda: shutil.move(source_root / "training/train.py", source_root / "training/trainer.py"),
        lambda: monkeypatch.setattr(runner, "distributions", lambda: [distribution]),
        lambda: setattr(distribution, "version", "2"),
        lambda: setattr(count_calls, "__module__", "other_module"),
    ]
    for expected_count, apply_change in enumerate(changes, 2):
        apply_change()
        assert run_experiment() == expected_count


def test_worker_process_with_other_code_writes_no_result(source_root, tmp_path):
    result_path = tmp_path / "result.json"
    with pytest.raises(TurnstreamError, match="changed during the run"):
        runner._run_in_worker(Experiment(str, tmp_path), result_path, 1, b"the digest of other code")
    assert not result_path.exists()
