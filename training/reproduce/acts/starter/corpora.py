"""The public corpora of the starter, with model-made labels or with their own tags mapped to sets of acts."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from models.errors import TurnstreamError
from training.data.corpus import Corpus, Turn, read_corpus
from training.reproduce.acts.starter import DATA_DIRECTORY
from training.reproduce.corpora import find_split

_ASKS = ("question", "confirm", "request")
_RESPONSES = ("inform", "accept", "decline", "acknowledge")
_INCOMPLETE = ("other", "acknowledge", "inform")
# The acts that each gold tag permits. A tag that is not listed permits all.
PERMITTED_ACTS: dict[str, dict[str | None, tuple[str, ...]]] = {
    "ami": {
        "inform": _RESPONSES,
        "assess": _RESPONSES,
        "suggest": ("inform", "request", "question"),
        "offer": ("offer", "inform", "hold", "question"),
        "backchannel": ("acknowledge", "accept"),
        "comment_understanding": ("acknowledge", "accept", "confirm"),
        "stall": _INCOMPLETE,
        "fragment": _INCOMPLETE,
        "elicit_inform": _ASKS,
        "elicit_assessment": _ASKS,
        "elicit_suggestion": _ASKS,
        "elicit_understanding": _ASKS,
    },
    "multidogo": {
        "greeting": ("greeting",),
        "request": ("request", "question", "complaint", "inform"),
        "inform": ("inform", "request"),
        "confirm": ("accept", "acknowledge"),
        "reject": ("decline",),
        "thanks": ("thanks", "decline"),
        "goodbye": ("goodbye", "thanks", "decline"),
    },
    "sgd-acts": {
        "request": ("request", "question"),
        "question": ("question",),
        "anything_else": ("question",),
        "inform": ("inform", "request", "accept", "decline"),
        "offer": ("offer", "inform", "question"),
        "confirm": ("confirm",),
        "report_success": ("inform",),
        "report_failure": ("decline", "offer", "question"),
        "accept": ("accept", "acknowledge", "thanks", "decline"),
        "decline": ("decline", "request"),
        "thanks": ("thanks",),
        "goodbye": ("goodbye", "thanks", "decline"),
    },
}


@cache
def read_conversations(root: Path, corpus_name: str, split: str) -> dict[str, Sequence[Turn]]:
    """Return the turns of one split by conversation ID, each with the corpus's own tag as its act."""
    corpus = read_corpus(find_split(root / corpus_name, split), ["act"])
    return {str(turns[0].conversation_id): turns for turns in corpus.conversations}


def read_labelled_excerpts(root: Path, split: str) -> Corpus:
    """Return the excerpts of `labels-{split}.tsv`, each after its unlabelled context.

    The context is the whole conversation so far, except in the train split, where it is one turn to save time.
    """
    conversations = []
    with (DATA_DIRECTORY / f"labels-{split}.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            turns = read_conversations(root, row["corpus"], split).get(row["conversation_id"], [])
            acts = row["acts"].split()
            start = int(row["first_turn"])
            stop = start + len(acts)
            if len(turns) < stop:
                raise TurnstreamError(
                    f"conversation {row['conversation_id']} in the {split} split of {root / row['corpus']} has "
                    f"{len(turns)} turns, but its labels need {stop}"
                )
            context = turns[max(0, start - 1) if split == "train" else 0 : start]
            labelled = [replace(turn, act=act) for turn, act in zip(turns[start:stop], acts, strict=True)]
            conversations.append([*(replace(turn, act=None) for turn in context), *labelled])
    return Corpus(f"labels-{split}.tsv", conversations)
