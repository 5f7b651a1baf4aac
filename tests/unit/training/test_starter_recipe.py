import csv
from random import Random

import pytest
import torch

from models.errors import TurnstreamError
from tests.support.data import write_jsonl
from training.data.corpus import Corpus, Turn
from training.data.text_noise import TEXT_STYLES
from training.reproduce.acts.starter import DATA_DIRECTORY, corpora
from training.reproduce.acts.starter.synthetic import TurnGenerator, read_written_cases
from training.reproduce.acts.starter.train import ACTS, restrict_probabilities


def read_label_rows(split):
    with (DATA_DIRECTORY / f"labels-{split}.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_label_files_hold_positions_and_known_acts_only():
    rows = {split: read_label_rows(split) for split in ("train", "dev", "test")}
    assert sum(len(row["acts"].split()) for row in rows["test"]) == 1000
    assert {act for split_rows in rows.values() for row in split_rows for act in row["acts"].split()} == set(ACTS)
    assert list(rows["train"][0]) == ["corpus", "conversation_id", "first_turn", "acts"]
    assert {act for tags in corpora.PERMITTED_ACTS.values() for acts in tags.values() for act in acts} < set(ACTS)
    assert {turn.act for split in ("dev", "test") for turn in read_written_cases(split).turns} < set(ACTS)


def test_excerpt_gets_its_acts_after_unlabelled_context_and_a_short_conversation_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(corpora, "DATA_DIRECTORY", tmp_path)
    (tmp_path / "chats").mkdir()
    write_jsonl(tmp_path / "chats/dev.jsonl", [{"conversation_id": "7", "text": text, "act": "x"} for text in "abcd"])
    labels_path = tmp_path / "labels-dev.tsv"
    labels_path.write_text("corpus\tconversation_id\tfirst_turn\tacts\nchats\t7\t1\tquestion accept\n")
    turns = corpora.read_labelled_excerpts(tmp_path, "dev").turns
    assert [(turn.text, turn.act) for turn in turns] == [("a", None), ("b", "question"), ("c", "accept")]
    labels_path.write_text(labels_path.read_text().replace("\t1\t", "\t3\t"))
    with pytest.raises(TurnstreamError, match="has 4 turns, but its labels need 5"):
        corpora.read_labelled_excerpts(tmp_path, "dev")


def test_generated_turns_cover_every_act_and_have_no_template_syntax():
    generator = TurnGenerator(["zebra"], Random(0))
    turns = [generator.generate_turn() for _ in range(2000)]
    assert {turn.act for turn in turns} == set(ACTS)
    assert not any(set(turn.text) & set("{|}") for turn in turns)


def test_gold_tag_restricts_the_probabilities_to_its_permitted_acts():
    corpus = Corpus("", [[Turn("ok", act="confirm"), Turn("sorry", act="other")]])
    uniform = torch.full((2, len(ACTS)), 1 / len(ACTS))
    restricted, unchanged = restrict_probabilities(uniform, corpus, corpora.PERMITTED_ACTS["multidogo"]).tolist()
    assert restricted == pytest.approx([0.5 if act in ("accept", "acknowledge") else 0 for act in ACTS])
    assert unchanged == pytest.approx(uniform[1].tolist())


@pytest.mark.parametrize("style", TEXT_STYLES)
def test_text_style_varies_a_sentence_and_keeps_a_short_answer(style):
    rng = Random(0)
    assert len({TEXT_STYLES[style]("I haven't received my parcel yet.", rng) for _ in range(50)}) > 3
    assert all("no" in TEXT_STYLES[style]("No.", rng).lower() for _ in range(200))
