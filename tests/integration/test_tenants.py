"""A worker that serves a model for each tenant."""

from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.starters import load_starter
from stream_app import Labeler
from tests.support.data import generate_conversations, index_by_turn, write_jsonl

BRANDS = ["acme", "globex", "unknown"]


def test_each_tenant_gets_its_model_through_rekeying_a_restart_and_a_rollback(environment, monkeypatch):
    mapping_path = environment.directory / "mapping.yaml"
    mapping_path.write_text("tenant: brand\nkeep: [brand]")
    environment.configure(registry=environment.directory / "registry", mapping=mapping_path, rekey=True)
    monkeypatch.setenv("TURNSTREAM_REGISTRY", environment.settings.registry)
    default_version = load_starter("starter").version
    tenant_version = load_starter("switchboard").version
    environment.run_cli("models", "publish", "switchboard", "--tenant", "acme")
    environment.run_cli("models", "promote", tenant_version, "--tenant", "globex")

    records = [
        record | {"conversation_id": f"{brand}-{record['conversation_id']}", "brand": brand}
        for record in generate_conversations(5, end=False)
        for brand in BRANDS
    ]
    half = len(records) // 2
    worker = environment.start_worker()
    environment.send_utterances(records[:half])
    environment.wait_for_labels(half)
    environment.stop_worker(worker)
    worker = environment.start_worker()
    write_jsonl(environment.directory / "rest.jsonl", records[half:])
    environment.run_cli("send", environment.directory / "rest.jsonl")
    labels = environment.wait_for_labels(len(records))
    assert index_by_turn(labels) == index_by_turn(Labeler("current", mapping=mapping_path).label(records))
    assert {(label["brand"], label["model_version"]) for label in labels} == {
        ("acme", tenant_version),
        ("globex", tenant_version),
        ("unknown", default_version),
    }

    environment.run_cli("models", "rollback", "--tenant", "acme")
    environment.wait_for_log(f"serving version {default_version} for tenant 'acme'", worker)
    environment.send_utterances(record | {"utterance_id": "last"} for record in records[: len(BRANDS)])
    labels = environment.wait_for_labels(len(records) + len(BRANDS))
    last_labels = [label for label in labels if label["utterance_id"] == "last"]
    assert {(label["brand"], label["model_version"], label["context_reset"]) for label in last_labels} == {
        ("acme", default_version, True),
        ("globex", tenant_version, False),
        ("unknown", default_version, False),
    }


def test_tenant_with_a_corrupt_bundle_is_held_and_later_labelled_in_order(environment, monkeypatch):
    mapping_path = environment.directory / "mapping.yaml"
    mapping_path.write_text("tenant: brand")
    environment.configure(registry=environment.directory / "registry", mapping=mapping_path)
    monkeypatch.setenv("TURNSTREAM_REGISTRY", environment.settings.registry)
    registry = Registry(environment.settings.registry)
    bundle = Bundle({**load_starter("switchboard").files, "note.txt": b""})  # a starter would load from the package
    registry.publish_bundle(bundle, tenant="acme")
    (environment.directory / "registry/versions" / bundle.version / "note.txt").write_bytes(b"corrupt")
    texts = ["Hello", "Where is my order?", "It is late.", "Thanks"]
    held = [{"conversation_id": "held", "text": text} for text in texts]
    held[0]["brand"] = "acme"
    served = [{"conversation_id": "served", "text": text, "brand": "globex"} for text in texts]

    worker = environment.start_worker()
    environment.send_utterances(held[:3] + served)
    assert {event["reason"] for event in environment.wait_for_dead_letters(3)} == {"no_model"}
    assert {label["conversation_id"] for label in environment.wait_for_labels(4)} == {"served"}

    registry.publish_bundle(bundle, tenant="acme")
    environment.wait_for_log(f"serving version {bundle.version} for tenant 'acme'", worker)
    environment.send_utterances(held[3:])
    assert "earlier records" in environment.wait_for_dead_letters(4)[-1]["detail"]
    assert environment.run_cli("dead-letters", "resend").stdout == b"4 sent\n"
    expected_labels = Labeler("current", mapping=mapping_path).label(served + held)
    assert index_by_turn(environment.wait_for_labels(8)) == index_by_turn(expected_labels)
