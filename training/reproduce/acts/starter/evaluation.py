"""The scores of an act model on the starter's evaluation sets."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from models.bundles.starters import load_starter
from models.inference.model import LoadedModel
from training.acts.tagset import SHIPPED_DIRECTORY, read_tag_set
from training.data.augmentation import strip_case_and_punctuation
from training.data.corpus import Corpus, Turn
from training.data.text_noise import TEXT_STYLES
from training.evaluation.metrics import compute_label_scores
from training.evaluation.scoring import label_corpus
from training.reproduce.acts.starter.corpora import read_conversations, read_labelled_excerpts
from training.reproduce.acts.starter.synthetic import read_written_cases
from training.reproduce.markdown import format_percent, format_table

HIGH_CONFIDENCE = 0.9
RARE_ACTS = ("complaint", "escalation")
FOREIGN_CORPORA = ("multi3woz-french", "crosswoz")
CLASS_BY_GROUP = {
    "question": "asks",
    "request": "asks",
    "statement": "states",
    "agreement": "affirms",
    "backchannel": "affirms",
    "disagreement": "disagrees",
    "social": "social",
}
UNSCORED_SWITCHBOARD_TAGS = ("bf", "^2", "b^m", "qh", "bh", "fc", "ba")


class Prediction(NamedTuple):
    """One turn's act and its confidence."""

    act: str
    confidence: float


type Predictor = Callable[[Corpus], list[Prediction]]


def build_tables(root: Path) -> Iterator[str]:
    """Label the evaluation sets with the shipped `starter` and the serving engine, and yield the tables."""
    model = LoadedModel(load_starter("starter"))

    def predict(corpus: Corpus) -> list[Prediction]:
        return [Prediction(str(label["act"]), label["act_confidence"] or 0) for label in label_corpus(model, corpus)]

    for split in ("test", "dev"):
        yield build_starter_table(root, split, predict)


def build_starter_table(root: Path, split: str, predict: Predictor) -> str:
    """Return the table of the scores of `predict` on `split` of each evaluation set."""
    rows = [_score_corpus(title, corpus, predict(corpus)) for title, corpus in _build_support_sets(root, split)]
    rows += _score_switchboard(root, split, predict)
    for name in FOREIGN_CORPORA:
        if (root / name).is_dir():
            conversations = read_conversations(root, name, split).values()
            corpus = Corpus(name, [[Turn(turn.text, turn.speaker, "other") for turn in each] for each in conversations])
            rows.append(_score_corpus(f"{name}, as `other`", corpus, predict(corpus)))
    header = ["Set", "Turns", "Accuracy", "Share at 0.9", "Accuracy at 0.9", *(f"F1, `{act}`" for act in RARE_ACTS)]
    return format_table(f"`starter` on the {split} sets", header, rows)


def _build_support_sets(root: Path, split: str) -> Iterator[tuple[str, Corpus]]:
    support = read_labelled_excerpts(root, split)
    rng = Random(0)

    def map_turns(function: Callable[[Turn], Turn]) -> Corpus:
        return Corpus(support.name, [list(map(function, turns)) for turns in support.conversations])

    yield "Support", support
    yield "Support, no case or punctuation", strip_case_and_punctuation(support)
    for name, apply_style in TEXT_STYLES.items():
        yield f"Support, {name}", map_turns(lambda t: Turn(apply_style(t.text, rng), t.speaker, t.act))  # noqa: B023
    yield "Support, personal names", map_turns(lambda turn: Turn(turn.text, f"new {turn.speaker}", turn.act))
    yield "Support, no speakers", map_turns(lambda turn: Turn(turn.text, None, turn.act))
    yield "Written cases", read_written_cases(split)


def _score_switchboard(root: Path, split: str, predict: Predictor) -> Iterator[list[str]]:
    gold_classes = _read_classes("switchboard")
    for tag in UNSCORED_SWITCHBOARD_TAGS:
        del gold_classes[tag]
    predicted_classes = _read_classes("support")
    conversations = [
        [Turn(turn.text, turn.speaker, gold_classes.get(str(turn.act))) for turn in turns]
        for turns in read_conversations(root, "swda", split).values()
    ]
    corpus = Corpus("swda", conversations)
    for title, variant in (("five classes", corpus), ("no case or punctuation", strip_case_and_punctuation(corpus))):
        predictions = [Prediction(predicted_classes.get(act, act), confidence) for act, confidence in predict(variant)]
        yield _score_corpus(f"Switchboard, {title}", variant, predictions)


def _read_classes(tag_set_name: str) -> dict[str, str]:
    groups: Mapping[str, str] = read_tag_set(str(SHIPPED_DIRECTORY / f"{tag_set_name}.yaml")).groups
    return {tag: CLASS_BY_GROUP[group] for tag, group in groups.items() if group in CLASS_BY_GROUP}


def _score_corpus(title: str, corpus: Corpus, predictions: list[Prediction]) -> list[str]:
    pairs = [(turn.act, prediction) for turn, prediction in zip(corpus.turns, predictions, strict=True) if turn.act]
    gold = [act for act, _ in pairs]
    confident = [act == prediction.act for act, prediction in pairs if prediction.confidence >= HIGH_CONFIDENCE]
    label_scores = compute_label_scores(gold, [prediction.act for _, prediction in pairs])
    return [
        title,
        f"{len(pairs):,}",
        format_percent(fmean(act == prediction.act for act, prediction in pairs)),
        format_percent(len(confident) / len(pairs)),
        format_percent(fmean(confident)) if confident else "",
        *(f"{label_scores[act].f1:.2f} ({gold.count(act)})" if act in gold else "" for act in RARE_ACTS),
    ]
