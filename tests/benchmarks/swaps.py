"""Measure latency and memory while versions are promoted under load: python -m tests.benchmarks.swaps FILE."""

import time
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller

import click
import numpy as np
import psutil

from models.bundles.bundle import Bundle, load_bundle
from models.bundles.registry import Registry
from tests.benchmarks import harness
from tests.benchmarks.load import run_constant_load

WARM_UP_SECONDS = 10
SWAP_INTERVAL_SECONDS = 1.3  # longer than the worker's poll interval, so that it sees every promotion


@click.command()
@click.argument("file")
@click.option("--swaps", default=100)
@click.option("--rate", default=5000)
@harness.add_baseline_option
def main(file, swaps, rate, baselines):
    with harness.run_servers() as servers:
        for name, checkout in harness.list_checkouts(baselines).items():
            print(name)
            measure_swaps(servers, checkout, file, swaps, rate)


def measure_swaps(servers, checkout, file, swaps, rate):
    records = harness.generate_traffic(file, int(rate * (WARM_UP_SECONDS + swaps * SWAP_INTERVAL_SECONDS + 2)))
    with harness.open_environment(servers, registry=harness.create_directory(servers) / "registry") as environment:
        registry = Registry(environment.settings.registry)
        starter = load_bundle(checkout / "models/starters/starter")
        bundles = [Bundle({**starter.files, "note.txt": bytes([index])}) for index in range(swaps)]
        for bundle in bundles:
            registry.publish_bundle(bundle, promote=False)
        worker = harness.start_pinned_worker(environment, checkout=checkout)
        environment.wait_for_log("ready", worker)
        start_time = time.monotonic() + WARM_UP_SECONDS
        megabytes = []

        def promote_versions():
            for index, bundle in enumerate([*bundles, None]):
                time.sleep(max(0, start_time + index * SWAP_INTERVAL_SECONDS - time.monotonic()))
                megabytes.append(harness.get_memory_megabytes(psutil.Process(worker.pid)))
                if bundle:
                    registry.update_routing("promote", methodcaller("promote_version", bundle.version))

        with ThreadPoolExecutor(1) as pool:
            promotions = pool.submit(promote_versions)
            latencies = run_constant_load(environment.settings, records, rate)
            promotions.result()
        swap_count = environment.read_log().count("serving version") - 1
    print(f"{swap_count} swaps, and all {len(records):,} labels were received")
    times = latencies.scheduled_times - start_time
    for name, mask in {"before": (times > -WARM_UP_SECONDS / 2) & (times < 0), "during": times >= 0}.items():
        p50, p99 = np.quantile(latencies.seconds[mask], [0.5, 0.99]) * 1e3
        print(f"{name}: p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    print(f"memory: {megabytes[min(10, swaps)]:.0f} MB after the tenth swap, {megabytes[-1]:.0f} MB after the last")


if __name__ == "__main__":
    main()
