"""Which speakers are responders (agents), whose turns are weaker evidence of the topic than a requester's."""

from dataclasses import dataclass

import numpy as np

from models.features.speakers import SpeakerTransition
from training.data.corpus import Corpus
from training.data.keywords import KeywordMatches
from training.data.openings import RESPONDER_NAMES

REQUESTER_NAMES = frozenset({"caller", "client", "customer", "human", "user", "visitor"})
MIN_PARTY_SHARE = 0.1  # of the turns
MAX_RESPONDER_REQUEST_SHARE = 0.3  # of the conversations' first keyword turns
MIN_REQUEST_COUNT = 20
_OTHER_SPEAKER = [SpeakerTransition.OTHER_SPEAKER_CONTINUES, SpeakerTransition.CHANGE_TO_OTHER_SPEAKER]


@dataclass(frozen=True)
class SpeakerRoles:
    """The role names that a bundle stores, and 1 for a responder by role ID and `SpeakerTransition`."""

    names: list[str]
    responder_table: np.ndarray

    def mark_responders(self, corpus: Corpus) -> np.ndarray:
        """Return whether each turn of `corpus` is a responder's."""
        role_ids, transitions = corpus.encode_speakers(self.names).T
        return np.asarray(self.responder_table[role_ids, transitions] > 0)


def build_default_roles() -> SpeakerRoles:
    """Return roles in which only the conventional names are responders."""
    return _build_named_roles([])


def infer_roles(matches: KeywordMatches) -> SpeakerRoles:
    """Return the roles of a corpus. Of two parties without conventional names, the responder rarely names the topic.

    A party is a role, or among speakers with personal names, a conversation's first speaker or its other speakers.
    """
    corpus = matches.corpus
    roles = _build_named_roles(corpus.find_roles())
    party_table = np.repeat(np.arange(2, len(roles.names) + 3)[:, None], len(SpeakerTransition), 1)
    party_table[0] = 0
    party_table[0, _OTHER_SPEAKER] = 1
    party_table[:, SpeakerTransition.UNKNOWN] = 2
    role_ids, transitions = corpus.encode_speakers(roles.names).T
    parties = party_table[role_ids, transitions]
    main_parties = np.flatnonzero(np.bincount(parties) >= MIN_PARTY_SHARE * len(parties))
    keyword_turns = np.flatnonzero(matches.counts.any(1))
    first_turns = keyword_turns[np.unique(corpus.conversation_indices[keyword_turns], return_index=True)[1]]
    if len(main_parties) != 2 or len(first_turns) < MIN_REQUEST_COUNT:
        return roles
    if roles.responder_table[role_ids, transitions].mean() >= MIN_PARTY_SHARE:
        return roles
    for party in main_parties:
        if np.mean(parties[first_turns] == party) <= MAX_RESPONDER_REQUEST_SHARE:
            roles.responder_table[party_table == party] = 1
    roles.responder_table[:, SpeakerTransition.UNKNOWN] = 0
    roles.responder_table[[roles.names.index(name) + 1 for name in REQUESTER_NAMES]] = 0
    return roles


def _build_named_roles(corpus_roles: list[str]) -> SpeakerRoles:
    names = sorted({*RESPONDER_NAMES, *REQUESTER_NAMES, *corpus_roles})
    table = np.zeros((len(names) + 1, len(SpeakerTransition)), np.float32)
    table[[names.index(name) + 1 for name in RESPONDER_NAMES]] = 1
    return SpeakerRoles(names, table)
