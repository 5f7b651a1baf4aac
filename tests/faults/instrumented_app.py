"""The real worker with injected faults: a crash between two commit steps, or a disabled safeguard.

The variable INJECTED_FAULTS holds a comma-separated list of fault names.
"""

import dataclasses
import os
import signal

from stream_app.app import app as app
from stream_app.kafka import producer_pool
from stream_app.kafka.consumer import InputConsumer
from stream_app.pipeline.committer import BatchCommitter
from stream_app.pipeline.recovery import RecoveryManager
from stream_app.state import placement, store
from stream_app.state.changelog import ChangelogWriter

FAULTS = os.environ["INJECTED_FAULTS"].split(",")
CRASH_IN_RECOVERY = "in-recovery" in FAULTS
CRASH_CALL_NUMBER = 1 if CRASH_IN_RECOVERY else 3

has_recovered = False


def track_recovery():
    original = RecoveryManager.recover_partitions

    async def recover_partitions(*args):
        global has_recovered
        await original(*args)
        has_recovered = True

    RecoveryManager.recover_partitions = recover_partitions


def inject_crash(owner, function_name, *, after_call, should_count=lambda *args: True):
    """Send SIGKILL before or after counted call CRASH_CALL_NUMBER. Calls in recovery count only with `in-recovery`."""
    original = getattr(owner, function_name)
    call_count = 0

    async def call_with_crash(*args):
        nonlocal call_count
        if should_count(*args) and (CRASH_IN_RECOVERY or has_recovered):
            call_count += 1
        should_crash = call_count == CRASH_CALL_NUMBER
        if should_crash and not after_call:
            os.kill(os.getpid(), signal.SIGKILL)
        result = await original(*args)
        if should_crash:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, function_name, call_with_crash)


def has_outbox(_committer, updates):
    return any(update.outbox for update in updates.values())


def has_output(_writer, _producer, update, *_):
    return bool(update.outbox)


def has_records(_producer, records):
    return bool(records)


def patch_scripts(script_names, old_text, new_text):
    original = store.load_script
    patched_sources = {}
    for name in script_names:
        assert original(name).count(old_text) == 1, f"{name}.lua must contain {old_text!r} exactly once"
        patched_sources[name] = original(name).replace(old_text, new_text)
    store.load_script = lambda name: patched_sources.get(name) or original(name)
    placement.load_script = store.load_script


def disable_fencing():
    async def skip_verification(_store):
        pass

    patch_scripts(["commit", "clear_outbox"], "then return false end", "then end")
    patch_scripts(["claim"], "local claim_counts = {}", "do return {'ok', {}, request.min_claim_counts} end")
    store.RedisStateStore.verify_ownership = skip_verification


def log_only_first_states():
    """Break the changelog: it keeps each conversation's first state, so that no record count reveals the loss."""
    original = ChangelogWriter.append_update
    logged_ids = set()

    async def append_first_states(writer, producer, update, *args):
        states = {key: state for key, state in update.serialized_states.items() if key not in logged_ids}
        logged_ids.update(states)
        await original(writer, producer, dataclasses.replace(update, serialized_states=states), *args)

    ChangelogWriter.append_update = append_first_states


def pause_first_partition():
    original = InputConsumer.seek

    async def seek_and_pause(consumer, topic_partition, offset):
        async def pause_partition(client):
            client.pause(topic_partition)

        await original(consumer, topic_partition, offset)
        if topic_partition.partition == 0:
            await consumer._call_client(pause_partition)

    InputConsumer.seek = seek_and_pause


INJECTORS = {
    "in-recovery": lambda: None,  # modifies the crash points
    "before-redis": lambda: inject_crash(BatchCommitter, "commit_updates", after_call=False, should_count=has_outbox),
    "before-changelog": lambda: inject_crash(
        BatchCommitter, "_deliver_updates", after_call=False, should_count=has_outbox
    ),
    "after-changelog": lambda: inject_crash(ChangelogWriter, "append_update", after_call=True, should_count=has_output),
    "after-produce": lambda: inject_crash(producer_pool, "produce_records", after_call=True, should_count=has_records),
    "after-acknowledgement": lambda: inject_crash(
        BatchCommitter, "_deliver_updates", after_call=True, should_count=has_outbox
    ),
    "after-commit": lambda: inject_crash(InputConsumer, "commit_offsets", after_call=True),
    "no-fence": disable_fencing,
    "stale-changelog": log_only_first_states,
    "no-outbox": lambda: patch_scripts(["acquire"], "return {checkpoint, outbox,", "return {checkpoint, false,"),
    "stuck-partition": pause_first_partition,
}

track_recovery()
for fault in FAULTS:
    INJECTORS[fault]()
