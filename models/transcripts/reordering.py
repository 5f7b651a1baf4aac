"""Streaming of a file's records in time order, through a temporary database if its timestamps run backwards."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from operator import itemgetter

import msgspec

from models.io.temporary_database import convert_database_errors, create_temporary_database
from models.records.events import encode_json
from models.records.utterance import ParsedRecord
from models.transcripts.source import SourceRecord, batch_records
from models.transcripts.time_order import (
    BackwardStepCounter,
    TimedTurn,
    count_steps,
    group_turns,
    has_backward_step,
    is_mostly_backward,
    order_conversation,
)

type Batch = list[ParsedRecord]

MIN_LATE_BACKWARD_STEPS = 3  # after the first batch; one late delivery must not make a live pipe wait for its end
_INTERLEAVED_SAMPLE_SIZE = 256
_REORDERED_NOTICE = "conversations labelled in time order, because their timestamps run backwards"
_UNORDERED_NOTICE = "utterances left in input order, although their timestamp is earlier than the previous one"
_SCHEMA = """
CREATE TABLE records (position INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE turns (position INTEGER PRIMARY KEY, conversation_id TEXT, timestamp TEXT, is_end, has_text);
CREATE TABLE output (position INTEGER PRIMARY KEY, input_position INTEGER);
"""
_decode_record = msgspec.json.Decoder(ParsedRecord).decode


def order_batches(batches: Iterator[Batch], first_index: int, notices: Counter[str]) -> Iterator[Batch]:
    """Yield one file's `batches` unchanged until one runs backwards, and the remaining records in time order.

    Each reordered record has `input_index` set, counting from `first_index` for the file's first record.
    """
    step_counter = BackwardStepCounter()
    index = first_index
    for batch in batches:
        backward_counts = step_counter.count_backward_steps([parsed.utterance for parsed in batch])
        is_first_batch = index == first_index
        is_interleaved_backward = is_first_batch and _is_interleaved_backward(batch)
        if is_interleaved_backward or _has_backward_conversation(batch, backward_counts, is_first_batch=is_first_batch):
            conversations = group_turns(parsed.utterance for parsed in batch)
            is_file_backward = is_interleaved_backward or is_mostly_backward(conversations.values())
            with convert_database_errors(), closing(create_temporary_database(_SCHEMA)) as database:
                _store_records(database, chain([batch], batches), index)
                _store_order(database, notices, is_file_backward=is_file_backward)
                yield from _load_batches(database)
            return
        notices[_UNORDERED_NOTICE] += backward_counts.total()
        index += len(batch)
        yield batch


def _is_interleaved_backward(batch: Batch) -> bool:
    """Return whether the records run backwards across conversations, of which a batch may have one turn each."""
    if len(batch) < _INTERLEAVED_SAMPLE_SIZE:
        return False
    timestamps = [parsed.utterance.timestamp for parsed in batch[:_INTERLEAVED_SAMPLE_SIZE]]
    return has_backward_step(timestamps) and count_steps(list(map(TimedTurn, timestamps))).forward == 0


def _has_backward_conversation(batch: Batch, backward_counts: Counter[str], *, is_first_batch: bool) -> bool:
    min_count = 1 if is_first_batch else MIN_LATE_BACKWARD_STEPS
    candidate_ids = {conversation_id for conversation_id, count in backward_counts.items() if count >= min_count}
    if not candidate_ids:
        return False
    conversations = group_turns(
        parsed.utterance for parsed in batch if parsed.utterance.conversation_id in candidate_ids
    )
    return any(order_conversation(turns) != list(range(len(turns))) for turns in conversations.values())


def _store_records(database: sqlite3.Connection, batches: Iterable[Batch], first_index: int) -> None:
    index = first_index
    for batch in batches:
        record_rows = []
        turn_rows = []
        for parsed in batch:
            parsed.input_index = index
            timestamp, is_end, has_text = TimedTurn.from_utterance(parsed.utterance)
            record_rows.append((index, encode_json(parsed)))
            timestamp_text = None if timestamp is None else str(timestamp)
            turn_rows.append((index, parsed.utterance.conversation_id, timestamp_text, is_end, has_text))
            index += 1
        database.executemany("INSERT INTO records VALUES (?, ?)", record_rows)
        database.executemany("INSERT INTO turns VALUES (?, ?, ?, ?, ?)", turn_rows)


def _store_order(database: sqlite3.Connection, notices: Counter[str], *, is_file_backward: bool) -> None:
    """Permute each conversation's records among the positions that the conversation has in the input."""
    rows = database.execute("SELECT * FROM turns ORDER BY conversation_id, position")
    for _, group in groupby(rows, itemgetter(1)):
        conversation_rows = list(group)
        positions = [row[0] for row in conversation_rows]
        turns = [TimedTurn(*row[2:]) for row in conversation_rows]
        input_positions = [positions[index] for index in order_conversation(turns, is_file_backward=is_file_backward)]
        if input_positions == positions:
            notices[_UNORDERED_NOTICE] += count_steps(turns).backward
        else:
            notices[_REORDERED_NOTICE] += 1
        database.executemany("INSERT INTO output VALUES (?, ?)", zip(positions, input_positions, strict=True))


def _load_batches(database: sqlite3.Connection) -> Iterator[Batch]:
    rows = database.execute(
        "SELECT data FROM output CROSS JOIN records ON records.position = input_position ORDER BY output.position"
    )
    for sized_records in batch_records(SourceRecord("", data, size=len(data)) for (data,) in rows):
        yield [_decode_record(record.value) for record in sized_records]
