"""The rule that decides whether a conversation's timestamps run backwards, and gives its time order.

A step is a pair of consecutive timestamps in one conversation. A few backward steps are late deliveries or clock skew,
and leave the input order in force.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

from models.records.utterance import Timestamp, Utterance
from models.transcripts.timestamps import DATE_READING_COUNT, Instant, compare_instants, parse_instant

MAX_BACKWARD_FRACTION = 1 / 3
_MAX_TRACKED_CONVERSATIONS = 50_000
_DATE_LENGTH = len("1/4/2027")
_OFFSET = re.compile(r"\d+(?:(?::\d\d){1,2}(?:[.,]\d+)?)?")


class TimedTurn(NamedTuple):
    """What the rule needs of an utterance."""

    timestamp: Timestamp
    is_end: bool = False
    has_text: bool = True

    @classmethod
    def from_utterance(cls, utterance: Utterance) -> TimedTurn:
        """Return the fields of `utterance`."""
        return cls(utterance.timestamp, utterance.end, utterance.text is not None)


class StepCounts(NamedTuple):
    """The numbers of steps forward and backward in time."""

    forward: int
    backward: int


def count_steps(turns: Sequence[TimedTurn]) -> StepCounts:
    """Count the steps of one conversation. After an `end`, offsets may restart, so that step is not counted."""
    signs = []
    previous_instant = None
    for index, turn in enumerate(turns):
        instant = parse_instant(turn.timestamp)
        if instant and previous_instant:
            signs.append(compare_instants(previous_instant, instant))
        previous_instant = None if turn.is_end and index else instant or previous_instant
    return StepCounts(forward=signs.count(1), backward=signs.count(-1))


def is_mostly_backward(conversations: Iterable[Sequence[TimedTurn]]) -> bool:
    """Return whether `conversations` have more backward than forward steps in total."""
    return sum(steps.backward - steps.forward for steps in map(count_steps, conversations)) > 0


def order_conversation(turns: Sequence[TimedTurn], *, is_file_backward: bool = False) -> list[int]:
    """Return the indices of `turns` in the order in which to label them.

    Args:
        turns: One conversation in input order.
        is_file_backward: Whether to reverse a conversation whose own timestamps do not show a direction.
    """
    steps = count_steps(turns)
    is_backward = steps.backward > steps.forward or (is_file_backward and steps.backward == steps.forward)
    order = list(range(len(turns)))
    if not is_backward and steps.backward <= MAX_BACKWARD_FRACTION * (steps.forward + steps.backward):
        return order
    # An end marker that follows a record's list of messages stays last.
    final_indices = [order.pop()] if not turns[-1].has_text and not turns[0].is_end else []
    if is_backward:
        order.reverse()  # before the stable sort, so that equal timestamps are reversed too
    return _sort_by_time(order, [parse_instant(turn.timestamp) for turn in turns]) + final_indices


def has_backward_step(timestamps: Iterable[Timestamp]) -> bool:
    """Return whether any timestamp is earlier than the previous one. This rarely needs to parse them."""
    return any(starmap(_is_backward_step, pairwise(timestamp for timestamp in timestamps if timestamp is not None)))


def order_utterances(utterances: Sequence[Utterance]) -> list[int]:
    """Return the indices of `utterances`, which may belong to many conversations, in the order to label them."""
    order = list(range(len(utterances)))
    if not BackwardStepCounter().count_backward_steps(utterances):
        return order
    indices_by_id: defaultdict[str, list[int]] = defaultdict(list)
    for index, utterance in enumerate(utterances):
        indices_by_id[utterance.conversation_id].append(index)
    conversations = group_turns(utterances)
    is_file_backward = is_mostly_backward(conversations.values())
    for conversation_id, indices in indices_by_id.items():
        turn_order = order_conversation(conversations[conversation_id], is_file_backward=is_file_backward)
        for index, turn_index in zip(indices, turn_order, strict=True):
            order[index] = indices[turn_index]
    return order


def group_turns(utterances: Iterable[Utterance]) -> dict[str, list[TimedTurn]]:
    """Return the turns of `utterances` by conversation ID."""
    conversations = defaultdict(list)
    for utterance in utterances:
        conversations[utterance.conversation_id].append(TimedTurn.from_utterance(utterance))
    return conversations


def _sort_by_time(order: list[int], instants: Sequence[Instant | None]) -> list[int]:
    """Sort `order` if the timestamps are absolute, and every valid reading of their dates gives the same result."""
    if any(instant and instant.context is not None for instant in instants):
        return order
    results = set()
    for reading in range(DATE_READING_COUNT):
        keys = {}
        seconds = -math.inf  # a turn without a timestamp stays after its predecessor
        for index in order:
            instant = instants[index]
            seconds = instant.seconds[reading] if instant else seconds
            keys[index] = seconds
        if not any(map(math.isnan, keys.values())):
            results.add(tuple(sorted(order, key=keys.__getitem__)))
    return list(results.pop()) if len(results) == 1 else order


class BackwardStepCounter:
    """Finds backward steps in a stream of utterances, in bounded memory and mostly without parsing timestamps."""

    def __init__(self) -> None:
        self._last_timestamps: dict[str, Any] = {}

    def count_backward_steps(self, utterances: Iterable[Utterance]) -> Counter[str]:
        """Return the number of backward steps by conversation ID, including steps from earlier calls."""
        last_timestamps = self._last_timestamps
        if len(last_timestamps) > _MAX_TRACKED_CONVERSATIONS:
            last_timestamps.clear()
        counts: Counter[str] = Counter()
        for utterance in utterances:
            timestamp: Any = utterance.timestamp
            if timestamp is not None:
                conversation_id = utterance.conversation_id
                previous = last_timestamps.get(conversation_id, timestamp)
                last_timestamps[conversation_id] = timestamp
                # Numbers and ISO 8601 strings sort like times.
                kind = type(timestamp)
                if type(previous) is kind and previous <= timestamp and (kind is not str or previous[4:5] == "-"):
                    continue
                if previous is not timestamp and _is_backward_step(previous, timestamp):
                    counts[conversation_id] += 1
            elif utterance.end:
                last_timestamps.pop(utterance.conversation_id, None)
        return counts


def _is_backward_step(previous: Any, timestamp: Any) -> bool:
    if type(previous) is type(timestamp) is str and previous <= timestamp and len(previous) == len(timestamp):
        # Strings of one length also sort like times if they have the same date, or no date.
        has_same_date = previous[:_DATE_LENGTH] == timestamp[:_DATE_LENGTH]
        if has_same_date or len(timestamp) < _DATE_LENGTH or _OFFSET.fullmatch(timestamp):
            return False
    first = parse_instant(previous)
    second = parse_instant(timestamp)
    return first is not None and second is not None and compare_instants(first, second) < 0
