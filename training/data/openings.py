"""The opening request of each conversation: the requester's first turns, which state the contact reason."""

from collections import Counter
from itertools import pairwise

from models.features.words import split_words
from models.records.utterance import normalize_speaker
from training.data.corpus import Corpus
from training.data.privacy import MIN_CONVERSATION_COUNT

RESPONDER_NAMES = frozenset({"agent", "assistant", "bot", "operator", "rep", "support", "sys", "system"})
REQUEST_WORD_COUNT = 12  # a request ends with the turn that reaches this many words
MAX_REQUEST_TURNS = 4
MAX_SCANNED_CHARACTERS = 1000  # of each turn


def find_responders(corpus: Corpus) -> set[str]:
    """Return the normalized names of the speakers who answer requests.

    If requesters have their own names or IDs, as on social media, the responders are the speakers who recur.
    """
    speakers_by_conversation = [
        {normalize_speaker(turn.speaker) for turn in turns if turn.speaker} for turns in corpus.conversations
    ]
    counts = Counter(speaker for speakers in speakers_by_conversation for speaker in speakers)
    recurring = {speaker for speaker, count in counts.items() if count >= MIN_CONVERSATION_COUNT}
    named_requester_count = sum(1 for speakers in speakers_by_conversation if speakers - recurring - RESPONDER_NAMES)
    responders = counts.keys() & RESPONDER_NAMES
    return responders | recurring if named_requester_count > len(corpus.conversations) / 2 else responders


def find_request_turns(corpus: Corpus) -> list[list[int]]:
    """Return the turn indices of each conversation's request. A conversation with only responders has none."""
    responders = find_responders(corpus)
    requests = []
    for start, stop in pairwise(corpus.offsets.tolist()):
        turn_indices: list[int] = []
        word_count = 0
        for turn_index in range(start, stop):
            turn = corpus.turns[turn_index]
            if normalize_speaker(turn.speaker or "") in responders:
                continue
            turn_indices.append(turn_index)
            word_count += sum(map(str.isalpha, split_words(turn.text[:MAX_SCANNED_CHARACTERS])))
            if word_count >= REQUEST_WORD_COUNT or len(turn_indices) == MAX_REQUEST_TURNS:
                break
        requests.append(turn_indices)
    return requests
