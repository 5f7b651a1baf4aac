"""Selection of a tenant from a record, and of its model in the worker, the commands and `Labeler`."""

import asyncio
import shutil
from contextlib import nullcontext
from unittest.mock import AsyncMock, Mock

import orjson
import pytest
from click.testing import CliRunner
from prometheus_client import CollectorRegistry

from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.starters import load_starter
from models.errors import TurnstreamError
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.state import ConversationState, serialize_state
from models.mapping.loader import load_mapper
from models.records.utterance import Utterance
from models.transcripts.reader import TranscriptReader
from stream_app import Labeler
from stream_app.cli import prune
from stream_app.cli.doctor import _check_model
from stream_app.cli.registry import models_group
from stream_app.cli.send import _serialize_batch
from stream_app.kafka.clients import MIN_MESSAGE_BYTES
from stream_app.offline.sharding import SHARDING_THRESHOLD
from stream_app.pipeline import model_manager
from stream_app.pipeline.deserializer import RecordDeserializer
from stream_app.pipeline.model_manager import ModelManager
from stream_app.pipeline.serializer import EventSerializer
from stream_app.settings import Settings
from tests.support.commands import run_command
from tests.support.data import parse_jsonl, write_jsonl
from tests.unit.stream_app.fakes import make_record

BUNDLES = [Bundle({**load_starter("switchboard").files, "note.txt": bytes([index])}) for index in range(3)]
DEFAULT, FIRST, SECOND = (bundle.version for bundle in BUNDLES)
RECORD = {"conversation_id": "c", "text": "Hello", "tenant": "unmapped", "brand": "acme"}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Return a registry in which `DEFAULT` is current, acme and globex use `FIRST`, and `SECOND` is only published."""
    monkeypatch.setenv("TURNSTREAM_REGISTRY", str(tmp_path / "registry"))
    registry = Registry(str(tmp_path / "registry"))
    registry.publish_bundle(BUNDLES[0])
    registry.publish_bundle(BUNDLES[1], tenant="acme")
    registry.update_routing("promote", lambda routing: routing.promote_version(FIRST, "globex"), "globex")
    registry.publish_bundle(BUNDLES[2], promote=False)
    return registry


def write_mapping(directory, text="tenant: brand"):
    path = directory / "mapping.yaml"
    path.write_text(text)
    return str(path)


def deserialize_record(record, **settings):
    return asyncio.run(RecordDeserializer(Settings(**settings)).deserialize_batch([record]))


def run_models_command(*arguments):
    return CliRunner().invoke(models_group, arguments, catch_exceptions=False)


class WorkerScenario:
    """A model manager and the states of the conversations that it has labelled."""

    def __init__(self, registry):
        self.registry = registry
        self.metrics_registry = CollectorRegistry()
        self.manager = ModelManager(Settings(registry=registry.redacted_url), self.metrics_registry)
        self.states = {}

    def update_routing(self, transition):
        asyncio.run(self.manager.apply_routing(self.registry.update_routing("test", transition)))

    def label_turn(self, conversation_id, tenant=None):
        """Return the label's `model_version` and `context_reset`."""
        batch = UtteranceBatch([Utterance("e", conversation_id, "Hello", tenant=tenant)], self.states)
        [result] = label_batches([batch], self.manager)
        self.states |= result.states
        return result.labels[0]["model_version"], result.labels[0]["context_reset"]

    def list_exported_versions(self):
        [family] = (each for each in self.metrics_registry.collect() if each.name == "turnstream_tenant_version")
        return {sample.labels["tenant"]: sample.labels["version"] for sample in family.samples}


@pytest.mark.parametrize(
    ("mapping", "expected_tenant", "expected_kept"),
    [
        (None, None, None),
        ("text: text", None, None),
        ("keep: {tenant: brand}", None, {"tenant": "acme"}),
        ("tenant: brand\nkeep: [tenant]", "acme", {"tenant": "unmapped"}),
        ("tenant: length(brand)", "4", None),
        ("tenant: missing", None, None),
    ],
)
def test_only_the_tenant_expression_selects_a_tenant(tmp_path, mapping, expected_tenant, expected_kept):
    path = mapping and write_mapping(tmp_path, mapping)
    [utterance] = deserialize_record(make_record(0, orjson.dumps(RECORD), b"c"), mapping=path).utterances
    assert (utterance.tenant, utterance.passthrough_fields) == (expected_tenant, expected_kept)

    write_jsonl(tmp_path / "input.jsonl", [RECORD])
    [batch] = TranscriptReader(str(tmp_path / "input.jsonl"), path and load_mapper(path))
    [sent] = _serialize_batch(batch, "topic", MIN_MESSAGE_BYTES, pytest.fail, is_mapped=bool(path))
    [utterance] = deserialize_record(make_record(0, sent.value, sent.key, headers=sent.headers)).utterances
    assert (utterance.tenant, utterance.passthrough_fields) == (expected_tenant, expected_kept)


@pytest.mark.parametrize(("brand", "reason"), [(["acme"], "wrong_type"), ("x" * 513, "too_large")])
def test_record_with_an_invalid_tenant_is_rejected(tmp_path, brand, reason):
    record = make_record(0, orjson.dumps(RECORD | {"brand": brand}), b"c")
    [rejected] = deserialize_record(record, mapping=write_mapping(tmp_path)).rejected_records
    assert rejected.error.reason == reason


def test_numeric_tenant_in_a_float_column_is_an_integer(tmp_path):
    (tmp_path / "input.csv").write_text("conversation_id,text,Brand\nc,Hello,7.0\n")
    [[parsed]] = TranscriptReader(str(tmp_path / "input.csv"), load_mapper(write_mapping(tmp_path)))
    assert parsed.utterance.tenant == "7"


@pytest.mark.parametrize("expression", ["brand", "_origin.key", '_origin.headers."X-Brand"'])
def test_tenant_survives_rekeying_and_dead_letter_resends(tmp_path, expression):
    settings = Settings(mapping=write_mapping(tmp_path, f"tenant: {expression}"), rekey=True)
    deserializer = RecordDeserializer(settings)
    headers = [("X-Brand", b"acme"), ("authorization", b"secret")]
    source = make_record(0, orjson.dumps(RECORD), b"acme", headers=headers, topic=settings.input_topic)
    utterances = asyncio.run(deserializer.deserialize_batch([source])).utterances
    [copy] = EventSerializer(settings, lambda: MIN_MESSAGE_BYTES).rekey_records([source], utterances).records
    rekeyed = make_record(1, copy.value, copy.key, headers=copy.headers, topic=copy.topic)
    records = [source, rekeyed]
    for record in (source, rekeyed):
        replay_headers = deserializer.select_replay_headers(record)
        assert "authorization" not in dict(replay_headers)
        records.append(make_record(2, record.value, record.key, headers=replay_headers, topic=record.topic))
    batch = asyncio.run(deserializer.deserialize_batch(records))
    assert [utterance.tenant for utterance in batch.utterances] == ["acme"] * 4


def test_rollback_moves_only_that_tenants_conversations(registry):
    worker = WorkerScenario(registry)
    worker.update_routing(lambda routing: routing.promote_version(FIRST))
    tenants = ["acme", "globex", "unknown"]
    assert [worker.label_turn(tenant, tenant) for tenant in tenants] == [(FIRST, False)] * 3
    worker.update_routing(lambda routing: routing.promote_version(SECOND, "globex").roll_back())
    # The later turns have no tenant, so it comes from the conversation's state.
    assert list(map(worker.label_turn, tenants)) == [(FIRST, False), (FIRST, False), (DEFAULT, True)]
    worker.update_routing(lambda routing: routing.roll_back("acme"))
    assert list(map(worker.label_turn, tenants)) == [(DEFAULT, True), (FIRST, False), (DEFAULT, False)]
    worker.update_routing(lambda routing: routing.retire_version(FIRST, "globex"))
    assert worker.label_turn("globex") == (SECOND, True)


def test_canary_applies_only_to_its_tenant(registry):
    worker = WorkerScenario(registry)
    worker.update_routing(lambda routing: routing.set_canary(SECOND, 1, "acme"))
    assert [worker.label_turn(tenant, tenant)[0] for tenant in ("acme", "globex", "other")] == [SECOND, FIRST, DEFAULT]


def test_tenants_share_a_model_and_unknown_tenants_are_not_stored(registry):
    worker = WorkerScenario(registry)
    manager = worker.manager
    assert manager.select_model("c", "acme") is manager.select_model("c", "globex")
    assert {manager.select_model("c", str(index)) for index in range(100)} == {manager.select_model("c")}
    worker.update_routing(lambda routing: routing.remove_tenant("globex"))
    assert worker.list_exported_versions() == {"acme": FIRST}
    assert manager.get_current_model_count() == 2


def test_routed_models_stay_loaded_beyond_the_version_limit(registry, monkeypatch):
    monkeypatch.setattr(model_manager, "MAX_LOADED_VERSIONS", 1)
    monkeypatch.setattr(model_manager, "POLL_INTERVAL_SECONDS", 0)
    worker = WorkerScenario(registry)
    model = worker.manager.select_model("c", "acme")
    for _ in range(2):
        worker.update_routing(lambda routing: routing)
    assert worker.manager.select_model("c", "acme") is model


def test_tenant_keeps_its_model_when_its_new_version_fails_to_load(registry, tmp_path, monkeypatch):
    logger = Mock()
    monkeypatch.setattr(model_manager, "logger", logger)
    worker = WorkerScenario(registry)
    (tmp_path / "registry/versions" / SECOND / "note.txt").write_bytes(b"corrupt")
    worker.update_routing(lambda routing: routing.promote_version(SECOND, "acme").promote_version(DEFAULT, "globex"))
    assert worker.list_exported_versions() == {"acme": FIRST, "globex": DEFAULT}
    assert worker.label_turn("c", "acme") == (FIRST, False)
    assert worker.metrics_registry.get_sample_value("turnstream_model_errors_total", {"kind": "bundle"}) == 1
    message = f"cannot load version {SECOND} for tenant 'acme'"
    template, *values = logger.error.call_args.args
    assert message in template % tuple(values)


@pytest.mark.parametrize(
    ("repair", "expected_version"),
    [
        (lambda registry: registry.publish_bundle(BUNDLES[2], tenant="acme"), SECOND),
        (lambda registry: registry.update_routing("test", lambda routing: routing.roll_back("acme")), FIRST),
        (lambda registry: registry.update_routing("test", lambda routing: routing.remove_tenant("acme")), DEFAULT),
    ],
)
@pytest.mark.parametrize("damage", [shutil.rmtree, lambda path: (path / "note.txt").write_bytes(b"corrupt")])
def test_worker_starts_without_a_tenant_whose_version_fails_to_load(
    registry, tmp_path, monkeypatch, damage, repair, expected_version
):
    monkeypatch.setattr(model_manager, "LOAD_RETRY_SECONDS", 0)
    registry.publish_bundle(BUNDLES[2], tenant="acme")
    damage(tmp_path / "registry/versions" / SECOND)
    worker = WorkerScenario(registry)
    worker.update_routing(lambda routing: routing)
    assert worker.manager.unavailable_tenants == {"acme"}
    assert worker.list_exported_versions() == {"globex": FIRST}
    assert worker.label_turn("globex", "globex") == (FIRST, False)

    repair(registry)
    worker.update_routing(lambda routing: routing)
    assert not worker.manager.unavailable_tenants
    assert worker.label_turn("acme", "acme") == (expected_version, False)


def test_doctor_names_a_tenant_whose_version_fails_to_load(registry, tmp_path):
    async def list_findings():
        return [finding async for finding in _check_model(Settings(registry=registry.redacted_url))]

    shutil.rmtree(tmp_path / "registry/versions" / FIRST)
    with pytest.raises(TurnstreamError, match="current version of 'acme', 'globex'"):
        asyncio.run(list_findings())


def test_commands_change_and_list_one_tenant(registry):
    assert run_models_command("publish", SECOND, "--no-promote", "--tenant", "acme").stderr.endswith(f"{FIRST}\n")
    result = run_models_command("canary", SECOND, "--share", "10%", "--tenant", "acme")
    assert result.stderr == f"new conversations for tenant 'acme' use {FIRST}, except 10% that use {SECOND}\n"
    run_models_command("promote", SECOND, "--tenant", "acme")
    run_models_command("rollback", "--tenant", "acme")

    def list_statuses(*options):
        lines = run_models_command("list", *options).stdout.splitlines()
        return {line.split()[0]: line.split(maxsplit=2)[2] for line in lines}

    assert list_statuses() == {
        SECOND: "retired for 'acme'",
        FIRST: "current for 'acme', current for 'globex'",
        DEFAULT: "current",
    }
    assert list_statuses("--tenant", "globex") == {FIRST: "current"}
    last_change = run_models_command("history").stdout.splitlines()[-1]
    assert last_change.split()[1:] == ["rollback", "for", "tenant", "'acme'", "current:", FIRST]
    run_models_command("remove-tenant", "globex")
    history = run_models_command("history", "--tenant", "globex").stdout.splitlines()
    assert [line.split()[-1] for line in history] == [DEFAULT, FIRST, DEFAULT]


@pytest.mark.parametrize(("tenant", "is_pruned"), [("acme", True), ("globex", False), (None, False)])
def test_prune_keeps_a_version_that_only_another_tenant_retired(registry, monkeypatch, tenant, is_pruned):
    async def iterate_async(*items):
        for item in items:
            yield item

    state = serialize_state(ConversationState(SECOND, tenant=tenant))
    redis = AsyncMock(
        scan_iter=Mock(return_value=iterate_async(b"key")), hscan_iter=Mock(return_value=iterate_async((b"c", state)))
    )
    monkeypatch.setattr(prune, "open_redis", lambda settings: nullcontext(redis))
    monkeypatch.setattr(prune, "ROUTING_PROPAGATION_SECONDS", 0)
    registry.update_routing("retire", lambda routing: routing.retire_version(SECOND, "acme"))
    asyncio.run(prune.prune_versions(registry, 0, Settings()))
    assert (SECOND not in registry.read_routing().published) == is_pruned


def test_labeler_uses_each_tenants_current_version(registry, tmp_path, monkeypatch):
    records = [RECORD | {"conversation_id": str(brand), "brand": brand} for brand in ("acme", "other", None)]
    records.append({"conversation_id": "acme", "text": "Goodbye"})

    def list_versions(model, mapping=None):
        return [label["model_version"] for label in Labeler(model, mapping=mapping).label(records)]

    mapping = write_mapping(tmp_path)
    assert list_versions("current", mapping) == [FIRST, DEFAULT, DEFAULT, FIRST]
    summaries = Labeler("current", mapping=mapping).summarize(records)
    assert sorted(summary["model_version"] for summary in summaries) == sorted([FIRST, DEFAULT, DEFAULT])
    assert list_versions("current") == [DEFAULT] * 4
    assert list_versions(SECOND, mapping) == [SECOND] * 4
    registry.update_routing("rollback", lambda routing: routing.roll_back())
    monkeypatch.setenv("TURNSTREAM_MODEL", SECOND)
    assert list_versions("current", mapping) == [FIRST, SECOND, SECOND, FIRST]


@pytest.mark.slow
def test_label_command_uses_each_tenants_version_in_every_shard(registry, tmp_path):
    brands = ["acme", "other"]
    pair_count = SHARDING_THRESHOLD // 2 + 100
    records = [
        {"conversation_id": f"{brand}-{index % 500}", "text": "Hi", "brand": brand}
        for index in range(pair_count)
        for brand in brands
    ]
    write_jsonl(tmp_path / "input.jsonl", records)
    options = ["--model", "current", "--mapping", write_mapping(tmp_path), "--processes", 2]
    labels = parse_jsonl(run_command("turnstream", "label", tmp_path / "input.jsonl", *options).stdout)
    assert [label["model_version"] for label in labels] == [FIRST, DEFAULT] * pair_count
    assert not any(label["context_reset"] for label in labels)
