"""The labelling step that the alternatives run: turnstream's own engine and exported graphs."""

import orjson

from models.bundles.resolver import resolve_bundle
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.events import encode_json
from models.records.utterance import parse_utterance
from models.runtime import tune_garbage_collector
from stream_app.settings import load_settings

PRODUCER_CONFIG = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "queue.buffering.max.messages": 1_000_000,
}
CONSUMER_CONFIG = {"fetch.queue.backoff.ms": 10}  # by default the client sleeps for a second when its queue is full

settings = load_settings()
model = LoadedModel(resolve_bundle(settings.model, settings.registry))
tune_garbage_collector()


def label_values(values_by_event_id, states, producer):
    """Label raw record values, produce the events, and return the new states."""
    utterances = [parse_utterance(orjson.loads(value), event_id) for event_id, value in values_by_event_id.items()]
    [result] = label_batches([UtteranceBatch(utterances, states)], model)
    for topic, events in ((settings.labels_topic, result.labels), (settings.segments_topic, result.segments)):
        for event in filter(None, events):
            producer.produce(topic, encode_json(event), event["conversation_id"].encode())
    return result.states
