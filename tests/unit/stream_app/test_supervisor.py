import asyncio

from prometheus_client import CollectorRegistry

from stream_app.observability import supervisor


def test_failed_task_is_counted_and_restarted_until_cancelled(monkeypatch):
    monkeypatch.setattr(supervisor, "RESTART_DELAY_SECONDS", 0)
    metrics_registry = CollectorRegistry()
    errors = [KeyError(), asyncio.CancelledError()]

    async def run_task():
        is_running = asyncio.Event()

        async def fail_then_block():
            if errors:
                raise errors.pop()
            is_running.set()
            await asyncio.Future()

        task = supervisor.TaskSupervisor(metrics_registry).start_task("lag", fail_then_block)
        await asyncio.wait_for(is_running.wait(), 30)
        task.cancel()
        await asyncio.wait([task], timeout=30)
        assert task.cancelled()

    asyncio.run(run_task())
    assert metrics_registry.get_sample_value("turnstream_task_failures_total", {"task": "lag"}) == 2
