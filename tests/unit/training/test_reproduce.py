import numpy as np
import pytest

from tests.support.data import TOPIC_WORDS, build_corpus, generate_labelled_conversations, write_jsonl
from training.data.corpus import Corpus, Turn
from training.reproduce.acts.experiments import BASELINES
from training.reproduce.runner import Experiment, ExperimentRunner
from training.reproduce.topics import baselines


@pytest.mark.parametrize("name", BASELINES)
def test_act_baseline_learns_templated_acts(name):
    train = build_corpus(generate_labelled_conversations(20))
    test = build_corpus(generate_labelled_conversations(5, seed=1))
    assert BASELINES[name](train, test) == [turn.act for turn in test.turns]


def test_interrupted_reproduction_resumes_and_changed_data_invalidates_the_cache(tmp_path):
    corpus_directory = tmp_path / "corpus"
    other_directory = tmp_path / "other"
    for directory in (corpus_directory, other_directory):
        directory.mkdir()
        write_jsonl(directory / "train.jsonl", generate_labelled_conversations(1))
    calls = []

    def double_value(directory, value, other) -> int:
        calls.append(value)
        if calls == [0, 1]:
            raise KeyboardInterrupt
        return 2 * value

    def run_experiments():
        options = [{"value": value, "other": other_directory} for value in range(3)]
        experiments = {each["value"]: Experiment(double_value, corpus_directory, each) for each in options}
        return ExperimentRunner(tmp_path / "output").run_all(experiments)

    with pytest.raises(KeyboardInterrupt):
        run_experiments()
    assert run_experiments() == {0: 0, 1: 2, 2: 4}
    assert calls == [0, 1, 1, 2]
    for directory in (corpus_directory, other_directory):
        calls[:] = ["previous"]
        write_jsonl(directory / "train.jsonl", generate_labelled_conversations(2))
        run_experiments()
        assert calls == ["previous", 0, 1, 2]


def test_segmenters_find_an_obvious_topic_change():
    turns = [Turn(" ".join(words * 2)) for words in TOPIC_WORDS.values() for _ in range(8)]
    train = Corpus("", [turns[start : start + 8] for start in (0, 8, 16)] * 10)
    test = Corpus("", [turns[:16]])
    models = baselines.LatentTopicModels(train, 3)
    tiles = baselines.segment_by_similarity(models.count_topics(test), test)
    for segments in (tiles, models.segment_with_stm(test), models.cluster_with_twitter_lda(test)):
        assert np.flatnonzero(np.diff(segments)).tolist() == [7]
    # TextTiling rounds a boundary to its block size.
    assert np.flatnonzero(np.diff(baselines.segment_with_text_tiling(test))).tolist() in ([6], [7])
