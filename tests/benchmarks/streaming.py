"""Workers on real Kafka and Redis: turnstream in each configuration, and the alternatives."""

import random
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from deploy.servers import find_free_port
from models.bundles.bundle import Bundle
from models.bundles.registry import Registry
from models.bundles.starters import load_starter
from models.records.events import encode_json
from tests.benchmarks import harness
from tests.benchmarks.harness import build_faust_command, format_range, generate_traffic
from tests.benchmarks.load import run_constant_load
from tests.support.data import REPOSITORY_ROOT
from training.reproduce.markdown import format_table

TENANTS = [f"brand-{index}" for index in range(20)]
NESTED_MAPPING = """
each: detail.segments
where: kind == 'transcript' && !item.result.partial
conversation_id: detail.call.id
speaker: item.participant.role
roles: {CUSTOMER: customer, AGENT: agent}
text: item.result.alternatives[0].text
end: item.last
keep: {tenant: account.name}
"""


@dataclass(frozen=True)
class ThroughputCase:
    name: str
    command: list = field(default_factory=build_faust_command)
    size_factor: float = 1  # slow cases get fewer utterances
    settings: dict = field(default_factory=dict)
    required_module: str = "faust"
    transform: Callable[[dict], dict] = dict
    key: bytes | None = None
    open_conversation_count: int = 0
    worker_count: int = 1
    checkout: Path = REPOSITORY_ROOT
    has_baseline: bool = False  # whether `--baseline` runs the case too


def nest_record(record):
    result = {"partial": False, "alternatives": [{"text": record["text"], "confidence": 0.9}]}
    segment = {"participant": {"role": record["speaker"].upper()}, "result": result, "last": record.get("end", False)}
    detail = {"call": {"id": record["conversation_id"]}, "segments": [segment]}
    return {"kind": "transcript", "account": {"name": "acme"}, "detail": detail}


def add_tenant(record):
    return record | {"brand": TENANTS[zlib.crc32(record["conversation_id"].encode()) % len(TENANTS)]}


def publish_tenant_bundles(directory):
    """Return the settings of a worker whose `TENANTS` each have a version, and therefore their own ONNX sessions."""
    settings = {"registry": directory / "tenant-registry", "mapping": directory / "tenants.yaml"}
    settings["mapping"].write_text("tenant: brand")
    registry = Registry(str(settings["registry"]))
    files = load_starter("starter").files
    for tenant in TENANTS:
        registry.publish_bundle(Bundle({**files, "note.txt": tenant.encode()}), tenant=tenant)
    return settings


def list_cases(directory, conversation_count):
    mapping_path = directory / "nested.yaml"
    mapping_path.write_text(NESTED_MAPPING)
    quix_command = [sys.executable, "-m", "tests.benchmarks.alternatives.on_quix"]
    single_conversation = {"conversation_id": "hot", "end": False}
    return [
        ThroughputCase("turnstream", has_baseline=True),
        ThroughputCase("`exactly_once`", settings={"delivery": "exactly_once"}),
        ThroughputCase("a nested mapping", settings={"mapping": mapping_path}, transform=nest_record),
        ThroughputCase(f"{len(TENANTS)} tenants", settings=publish_tenant_bundles(directory), transform=add_tenant),
        ThroughputCase("64 partitions", settings={"partitions": 64}),
        ThroughputCase(
            f"{conversation_count:,} open conversations",
            open_conversation_count=conversation_count,
            size_factor=0.5,
            has_baseline=True,
        ),
        ThroughputCase(
            "one conversation",
            size_factor=0.125,
            transform=lambda r: r | single_conversation,
            key=b"hot",
            has_baseline=True,
        ),
        ThroughputCase("256 tokens each", size_factor=0.125, transform=lambda r: r | {"text": f"{r['text']} " * 40}),
        ThroughputCase("two workers", worker_count=2, size_factor=2),
        ThroughputCase(
            "textbook Faust", build_faust_command("tests.benchmarks.alternatives.textbook"), 0.012, {"model": "sgd"}
        ),
        ThroughputCase("Quix Streams, keyed", [*quix_command, "keyed"], 0.125, required_module="quixstreams"),
        ThroughputCase("Quix Streams, batched", [*quix_command, "batched"], 0.6, required_module="quixstreams"),
        ThroughputCase(
            "a bare confluent-kafka loop",
            [sys.executable, "-m", "tests.benchmarks.alternatives.bare_loop"],
            required_module="confluent_kafka",
        ),
    ]


def run_case(servers, case, records, repeat_count):
    """Yield one measurement for each repeat. The backlog is written once, and each repeat is a new group."""
    with harness.open_environment(servers, **case.settings) as environment:
        if case.open_conversation_count:
            yield from run_random_access(servers, environment, case, records, repeat_count)
            return
        environment.send_records(
            (case.key or record["conversation_id"].encode(), encode_json(case.transform(record))) for record in records
        )
        for repeat_index in range(repeat_count):
            group = f"{environment.settings.input_topic}-{repeat_index}"
            environment.configure(group=group, http_port=find_free_port())
            environment.directory = harness.create_directory(servers)
            initial_count = harness.count_labels(environment)
            workers = [harness.start_pinned_worker(environment, case.command, case.checkout)]
            if case.worker_count > 1:  # on two cores, it shares the servers' core
                workers.append(environment.start_process(case.command, TURNSTREAM_HTTP_PORT=str(find_free_port())))
            throughput = harness.measure_drain(servers, environment, workers, initial_count, len(records))
            environment.kill_workers()
            yield throughput


def run_random_access(servers, environment, case, records, repeat_count):
    """Send each utterance to a random open conversation, so that nearly every state is a cache miss."""
    environment.configure(http_port=find_free_port())
    turns = [{"speaker": record["speaker"], "text": record["text"]} for record in records]
    rng = random.Random(0)

    def drain_backlog(conversation_indices):
        initial_count = harness.count_labels(environment)
        environment.send_utterances(
            {"conversation_id": f"chat-{conversation_index}", **turns[index % len(turns)]}
            for index, conversation_index in enumerate(conversation_indices)
        )
        worker = harness.start_pinned_worker(environment, checkout=case.checkout)
        throughput = harness.measure_drain(servers, environment, [worker], initial_count, len(conversation_indices))
        environment.stop_worker(worker)
        return throughput

    drain_backlog(range(case.open_conversation_count))
    for _ in range(repeat_count):
        yield drain_backlog(rng.choices(range(case.open_conversation_count), k=len(turns)))


def measure_throughput(servers, options):
    all_cases = list_cases(servers.directory, int(1e6 * options.scale))
    cases = [case for case in all_cases if case.name == "turnstream" or options.is_selected(case.name)]
    _, *baselines = options.checkouts.items()
    cases += [
        replace(case, name=f"{case.name}, {name}", checkout=checkout)
        for case, (name, checkout) in product(cases, baselines)
        if case.has_baseline
    ]
    cases += [ThroughputCase(f"`{Path(model).name}`", settings={"model": model}) for model in options.extra_models]
    if missing := {case.required_module for case in cases if not find_spec(case.required_module)}:
        raise SystemExit(f"{', '.join(missing)} is not installed; see docs/results/speed.md")
    base_count = 200_000 * options.scale
    records = generate_traffic(options.input_path, int(2 * base_count))
    runs = {
        c.name: run_case(servers, c, records[: int(base_count * c.size_factor)], options.repeat_count) for c in cases
    }
    measurements = defaultdict(list)
    for _ in range(options.repeat_count):  # round-robin, so that a slow period of the machine affects every case
        for name, run in runs.items():
            measurements[name].append(next(run))
            print(name, measurements[name][-1], file=sys.stderr)
    for run in runs.values():
        run.close()
    reference_rate = median(each.rate for each in measurements["turnstream"])
    rows = []
    for name, results in measurements.items():
        rates, *costs = zip(*results, strict=True)
        cost_cells = [f"{median(values):,.1f}" for values in costs]
        rows.append([name, format_range(rates), f"{median(rates) / reference_rate:.1%}", *cost_cells])
    header = ["", "Utterances a second", "Of turnstream's", "Worker µs", "Broker µs", "Redis µs"]
    header += ["Bytes to Redis", "Worker MB"]
    yield format_table("Draining a backlog", header, rows)


def measure_latency(servers, options):
    warm_up_seconds = 20 * options.scale
    total_seconds = warm_up_seconds + 10 * options.scale * options.repeat_count
    rows = []
    rates = [rate for rate in (1000, 15_000) if options.is_selected(f"{rate} a second")]
    for rate, (name, checkout) in product(rates, options.checkouts.items()):
        with harness.open_environment(servers, http_port=find_free_port()) as environment:
            worker = harness.start_pinned_worker(environment, checkout=checkout)
            environment.wait_for_log("ready", worker)
            records = generate_traffic(options.input_path, int(rate * total_seconds))
            processes = [psutil.Process(worker.pid), servers.broker.find_process(), psutil.Process()]
            initial_cpu = np.array(list(map(harness.get_cpu_seconds, processes)))
            latencies = run_constant_load(environment.settings, records, rate)
            utilization = (np.array(list(map(harness.get_cpu_seconds, processes))) - initial_cpu) / total_seconds
        periods = np.array_split(latencies.seconds[int(rate * warm_up_seconds) :] * 1e3, options.repeat_count)
        quantiles = [format_range([np.quantile(period, q) for period in periods], 1) for q in (0.5, 0.99)]
        rows.append([name, f"{rate:,}", *quantiles, *(f"{fraction:.0%}" for fraction in utilization)])
    header = ["", "A second", "p50, ms", "p99, ms", "Worker", "Broker", "Generator"]
    yield format_table("Producer to consumer", header, rows)


def measure_idle_worker(servers, options):
    start_up_seconds = []
    cpu_percentages = []
    megabytes = []
    period_seconds = 10 * options.scale
    for _ in range(options.repeat_count):
        with harness.open_environment(servers, http_port=find_free_port()) as environment:
            start_time = time.monotonic()
            process = psutil.Process(harness.start_pinned_worker(environment).pid)
            environment.wait_until(lambda: environment.get_probe_statuses().readiness == 200)
            start_up_seconds.append(time.monotonic() - start_time)
            time.sleep(2 * options.scale)
            initial_cpu = harness.get_cpu_seconds(process)
            time.sleep(period_seconds)
            cpu_percentages.append(100 * (harness.get_cpu_seconds(process) - initial_cpu) / period_seconds)
            megabytes.append(harness.get_memory_megabytes(process))
    cells = [format_range(start_up_seconds, 1), format_range(cpu_percentages, 1), format_range(megabytes)]
    yield format_table("An idle worker", ["Seconds until ready", "Percent of a core", "MB"], [cells])
