"""The textbook Faust agent: for each event a Redis GET, an eager torch pass, a Redis SET and a send."""

import faust
import numpy as np
import orjson
import torch
from redis.asyncio import Redis

from models.bundles.resolver import resolve_bundle
from models.features.speakers import classify_transition, encode_roles, hash_speaker
from stream_app.settings import load_settings
from training.trained_model import load_trained_model

HEADER_BYTES = 24  # the turn count, the last speaker and the first speaker

torch.set_num_threads(1)
torch.backends.mkldnn.enabled = False  # oneDNN is slower on single utterances
settings = load_settings()
bundle = resolve_bundle(settings.model, settings.registry)
models = {task.removesuffix("s"): load_trained_model(bundle, task) for task in bundle.tasks}
tokenizers = {field: model.build_tokenizer() for field, model in models.items()}
state_sizes = [model.network.state_size for model in models.values()]


class App(faust.App):
    class BootStrategy(faust.App.BootStrategy):
        enable_web = False


app = App(
    settings.group,
    broker=f"kafka://{settings.broker}",
    key_serializer="raw",
    value_serializer="raw",
    topic_disable_leader=True,
    stream_buffer_maxsize=1_000_000,  # with a smaller buffer, Faust pauses the fetcher for whole seconds
)
redis = Redis.from_url(settings.redis_url)
labels_topic = app.topic(settings.labels_topic)


@torch.inference_mode()
def predict_label(field, record, transition, state):
    """Return the event fields and the new state of the model for `field`."""
    model = models[field]
    [token_row] = tokenizers[field].encode_batch([record["text"]])
    tokens = torch.tensor(np.frombuffer(token_row.ljust(16, b"\0"), "<i4"))
    speakers = torch.tensor([[[*encode_roles([record["speaker"]], model.info.roles), transition]]])
    logits, state = model.network.step(model.network.encode(tokens[None])[None], speakers, state)
    confidence, label_id = logits.softmax(-1).max(-1)
    return {field: model.info.labels[label_id.item()], f"{field}_confidence": confidence.item()}, state


@app.agent(app.topic(settings.input_topic))
async def label_utterances(stream):
    async for key, value in stream.items():
        record = orjson.loads(value)
        redis_key = settings.group.encode() + key
        stored = await redis.get(redis_key) or bytes(HEADER_BYTES + 4 * sum(state_sizes))
        turn, last_speaker, first_speaker = np.frombuffer(stored[:HEADER_BYTES], np.uint64).tolist()
        states = torch.tensor(np.frombuffer(stored[HEADER_BYTES:], np.float32))[None].split(state_sizes, 1)
        speaker = hash_speaker(record["speaker"])
        transition = classify_transition(speaker, last_speaker, first_speaker)
        event = {"conversation_id": key.decode(), "turn": turn}
        serialized = np.array([turn + 1, speaker, first_speaker or speaker], np.uint64).tobytes()
        for field, state in zip(models, states, strict=True):
            fields, new_state = predict_label(field, record, transition, state)
            event |= fields
            serialized += new_state.numpy().tobytes()
        await redis.set(redis_key, serialized)
        await labels_topic.send(key=key, value=orjson.dumps(event))
