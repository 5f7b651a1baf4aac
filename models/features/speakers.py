"""Speaker features: the transition from the previous speaker, and the role for names that were frequent in training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Protocol

from xxhash import xxh3_64_intdigest

from models.records.utterance import normalize_speaker


class SpeakerTransition(IntEnum):
    """The relation of a turn's speaker to the previous speaker and to the conversation's first speaker.

    The values index embedding tables in stored bundles, so they must not change.
    """

    UNKNOWN = 0  # the turn has no speaker
    FIRST_TURN = 1  # the first turn that has a speaker
    FIRST_SPEAKER_CONTINUES = 2
    OTHER_SPEAKER_CONTINUES = 3
    CHANGE_TO_FIRST_SPEAKER = 4
    CHANGE_TO_OTHER_SPEAKER = 5


class SpeakerState(Protocol):
    """The speaker hashes that `track_speaker` maintains for one conversation. Both start at 0."""

    last_speaker: int
    first_speaker: int


@dataclass
class _TransientSpeakerState:
    last_speaker: int = 0
    first_speaker: int = 0


@lru_cache(256)
def hash_speaker(speaker: str | None) -> int:
    """Return a non-zero hash of the normalized name, or 0 for no speaker. Stored state holds hashes, never names."""
    return xxh3_64_intdigest(normalize_speaker(speaker).encode()) | 1 if speaker else 0


def classify_transition(speaker_hash: int, last_speaker: int, first_speaker: int) -> SpeakerTransition:
    """Classify a turn from three results of `hash_speaker`."""
    if not speaker_hash:
        return SpeakerTransition.UNKNOWN
    if not last_speaker:
        return SpeakerTransition.FIRST_TURN
    if speaker_hash == first_speaker:
        if speaker_hash == last_speaker:
            return SpeakerTransition.FIRST_SPEAKER_CONTINUES
        return SpeakerTransition.CHANGE_TO_FIRST_SPEAKER
    if speaker_hash == last_speaker:
        return SpeakerTransition.OTHER_SPEAKER_CONTINUES
    return SpeakerTransition.CHANGE_TO_OTHER_SPEAKER


def track_speaker(state: SpeakerState, speaker: str | None) -> SpeakerTransition:
    """Advance `state` by one turn and return that turn's transition. A turn without a speaker changes nothing."""
    speaker_hash = hash_speaker(speaker)
    transition = classify_transition(speaker_hash, state.last_speaker, state.first_speaker)
    if speaker_hash:
        state.last_speaker = speaker_hash
        state.first_speaker = state.first_speaker or speaker_hash
    return transition


def compute_transitions(speakers: Iterable[str | None]) -> list[SpeakerTransition]:
    """Return the transition of every turn of one conversation, given its speakers from the first turn on."""
    state = _TransientSpeakerState()
    return [track_speaker(state, speaker) for speaker in speakers]


def encode_roles(speakers: Sequence[str | None], roles: Sequence[str]) -> list[int]:
    """Return each speaker's 1-based index in `roles`, or 0 if it is not listed."""
    role_ids = {role: role_id for role_id, role in enumerate(roles, 1)}
    role_id_by_speaker = {speaker: role_ids.get(normalize_speaker(speaker or ""), 0) for speaker in set(speakers)}
    return list(map(role_id_by_speaker.__getitem__, speakers))
