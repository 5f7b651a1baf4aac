"""The results that Tran et al. (2017) report, and the corpora's display names."""

from typing import NamedTuple

CORPUS_TITLES = {"swda": "Switchboard", "maptask": "MapTask", "mrda": "MRDA", "sgd-acts": "SGD"}


class PublishedScores(NamedTuple):
    """One variant's accuracy in percent and negative log-likelihood, each on test, dev and train."""

    accuracy: tuple[float, float, float]
    negative_log_likelihood: tuple[int, int, int]
    oracle_accuracy: float
    greedy_accuracy: float


VARIANT_SCORES = {
    "swda": {
        "HA-RNN": PublishedScores((74.5, 76.2, 80.0), (3770, 2819, 130333), 74.6, 74.5),
        "woUttRNN": PublishedScores((71.8, 73.3, 77.4), (4542, 3474, 163350), 73.2, 71.8),
        "woDA2Attn": PublishedScores((72.7, 74.3, 80.5), (3835, 2932, 127445), 73.7, 73.7),
        "woHid2Attn": PublishedScores((72.8, 75.0, 81.0), (4024, 2917, 124483), 73.8, 72.8),
        "woConvRNN": PublishedScores((71.8, 74.1, 76.7), (4537, 3648, 165734), 72.2, 71.8),
        "wDA2DA": PublishedScores((71.0, 72.7, 79.2), (4737, 3884, 150436), 75.0, 71.5),
    },
    "maptask": {
        "HA-RNN": PublishedScores((63.3, 61.9, 73.4), (3486, 3228, 18191), 64.1, 63.3),
        "woUttRNN": PublishedScores((56.9, 58.0, 62.2), (3823, 3445, 25074), 56.9, 57.1),
        "woDA2Attn": PublishedScores((61.4, 61.7, 70.1), (3539, 3212, 19780), 61.4, 61.4),
        "woHid2Attn": PublishedScores((62.2, 61.9, 71.8), (3487, 3248, 19132), 62.4, 62.2),
        "woConvRNN": PublishedScores((58.9, 60.0, 66.9), (3579, 3248, 20961), 58.9, 58.9),
        "wDA2DA": PublishedScores((58.2, 58.4, 69.3), (4014, 3663, 21135), 65.0, 58.2),
    },
}
BASELINE_ACCURACIES = {
    "swda": {"HMM": 71.0},
    "maptask": {"HMM": 52.3, "Random forest": 52.5, "Random forest + prev DA": 55.3},
}
CITED_ACCURACIES = {"swda": {"RCNN": 73.9, "RNN-Attentional-C": 72.6}, "maptask": {}}
TOP_TOKENS = {
    "acknowledge": "mmhmm uh-huh yes yeah see go aye no you i'm",
    "instruct": "move continue drop starting pass reach stop coming go whatever",
    "reply_y": "mmhmm uh-huh yes yep aye i've yeah i'm you go",
    "reply_n": "nope i've no it's you go don't not haven't just",
}
BASELINE_TABLE_NUMBERS = {"swda": 2, "maptask": 3}
VARIANT_TABLE_NUMBERS = {"swda": 4, "maptask": 5}
