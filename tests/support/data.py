"""Conversation generators and JSON Lines helpers."""

import random
from itertools import groupby
from pathlib import Path

import orjson

from models.records.events import encode_json
from training.data.corpus import Corpus, Turn

REPOSITORY_ROOT = Path(__file__).parents[2]
DEMO_CHATS_PATH = REPOSITORY_ROOT / "deploy" / "demo-chats.jsonl"
TRAVEL_CHATS_PATH = REPOSITORY_ROOT / "tests/fixtures/travel-chats.jsonl"  # for the topics of `sgd`
FEED_PATHS = sorted((REPOSITORY_ROOT / "tests/fixtures/feeds").glob("*.json*"))
FEED_TEXTS = ["I need a table for two tonight.", "Which city are you in?", "Oakland, please.", "Your table is booked."]
EDGE_CASE_TEXTS = ["", "   ", "👍", "你好，我想订酒店", "ÜBER \t cool\n", "word " * 700]
EDGE_CASE_PROBABILITY = 0.03

TOPIC_WORDS = {
    "billing": ["invoice", "refund", "charge", "receipt", "payment", "overdraft"],
    "delivery": ["parcel", "courier", "tracking", "doorstep", "depot", "postcode"],
    "login": ["password", "username", "lockout", "captcha", "passkey", "session"],
}
KEYWORDS_YAML = "".join(f"{topic}: [{words[0]}, {words[1]}]\n" for topic, words in TOPIC_WORDS.items())
ACT_TEMPLATES = {
    "ask": ["Where is the {}?", "What about my {} and the {}?"],
    "tell": ["The {} is fine.", "I looked at the {} and the {}."],
    "agree": ["Yes, right.", "Okay."],
}


def parse_jsonl(data):
    return [orjson.loads(line) for line in data.splitlines()]


def write_jsonl(path, records):
    """Write `records` to `path`, and return `path`."""
    path.write_bytes(b"".join(encode_json(record) + b"\n" for record in records))
    return path


def interleave_conversations(conversations, rng, max_concurrent=50):
    """Yield the records of `conversations` in a random order that preserves the order within each conversation."""
    pending = [iter(turns) for turns in reversed(conversations)]
    active = []
    while pending or active:
        while pending and len(active) < max_concurrent:
            active.append(pending.pop())
        index = rng.randrange(len(active))
        record = next(active[index], None)
        if record is None:
            active[index] = active[-1]
            active.pop()
        else:
            yield record


def generate_conversations(count, seed=0, end=True):
    """Return the interleaved records of `count` conversations, built from the demo's turns and `EDGE_CASE_TEXTS`.

    If `end` is true, the last record of each conversation closes it.
    """
    rng = random.Random(seed)
    demo_records = sorted(parse_jsonl(DEMO_CHATS_PATH.read_bytes()), key=lambda record: record["conversation_id"])
    conversations = []
    for conversation_index in range(count):
        start_index = rng.randrange(len(demo_records))
        turn_count = rng.randint(1, 24)
        records = []
        for turn in range(turn_count):
            source = demo_records[(start_index + turn) % len(demo_records)]
            records.append(
                {
                    "conversation_id": f"chat-{seed}-{conversation_index}",
                    "utterance_id": f"u{turn}",
                    "speaker": source["speaker"],
                    "text": rng.choice(EDGE_CASE_TEXTS) if rng.random() < EDGE_CASE_PROBABILITY else source["text"],
                    "end": end and turn == turn_count - 1,
                }
            )
        conversations.append(records)
    return list(interleave_conversations(conversations, rng))


def generate_labelled_conversations(count, seed=0):
    """Return the records of `count` template conversations, with gold `act` and `topic` fields."""
    rng = random.Random(seed)
    records = []
    for conversation_id in range(count):
        for topic in rng.sample(sorted(TOPIC_WORDS), 2):
            words = TOPIC_WORDS[topic]
            for turn in range(rng.randint(4, 7)):
                act = rng.choice(sorted(ACT_TEMPLATES)) if turn else "ask"
                template = rng.choice(ACT_TEMPLATES[act])
                text = template.format(rng.choice(words if turn else words[:3]), rng.choice(words))
                speaker = "agent" if turn % 2 else "customer"
                records.append(
                    {"conversation_id": conversation_id, "speaker": speaker, "text": text, "act": act, "topic": topic}
                )
    return records


def build_corpus(records):
    """Return a `Corpus` of `records`, in which each conversation must be contiguous."""
    conversations = [
        [Turn(record["text"], record["speaker"], record.get("act"), record.get("topic")) for record in group]
        for _, group in groupby(records, lambda record: record["conversation_id"])
    ]
    return Corpus("sample", conversations)


def index_by_turn(labels):
    """Map (conversation ID, turn) to each label. `event_id` is cleared because it depends on the input source."""
    return {(label["conversation_id"], label["turn"]): {**label, "event_id": None} for label in labels}


def make_utterances(*conversation_ids, **fields):
    return [
        {"conversation_id": conversation_id, "text": "I need a cab", **fields} for conversation_id in conversation_ids
    ]


def select_field(events, conversation_id, field):
    return [event[field] for event in events if event["conversation_id"] == conversation_id]
