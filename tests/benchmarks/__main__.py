"""Measure every figure of docs/results/speed.md: python -m tests.benchmarks FILE."""

import platform
import re
from pathlib import Path

import click

from tests.benchmarks import harness, in_process, interfaces, streaming

SERVER_PARTS = {
    "throughput": streaming.measure_throughput,
    "latency": streaming.measure_latency,
    "idle": streaming.measure_idle_worker,
    "send": interfaces.measure_send,
    "lookup": interfaces.measure_lookup,
}
LOCAL_PARTS = {
    "labeler": in_process.measure_labeler,
    "engine": in_process.compare_with_torch,
    "breakdown": in_process.profile_engine,
    "label": interfaces.measure_label,
    "training": interfaces.measure_training,
}
ALL_PARTS = [*SERVER_PARTS, *LOCAL_PARTS]


@click.command()
@click.argument("file", type=click.Path(exists=True, resolve_path=True))
@click.option("--part", "parts", multiple=True, type=click.Choice(ALL_PARTS), default=ALL_PARTS, help="Default: all.")
@click.option("--only", default="", help="Run only the rows whose names match this regular expression.")
@click.option("--repeats", default=3)
@click.option("--scale", default=1.0, help="Multiplies the size of every input.")
@click.option("--model", "models", multiple=True, help="More bundles, for `throughput` and `labeler`.")
@click.option("--other", "others", multiple=True, type=click.Path(exists=True), help="More transcripts, for `labeler`.")
@harness.add_baseline_option
def main(file, parts, only, repeats, scale, models, others, baselines):
    """Time turnstream and the alternatives on the conversations in FILE."""
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu_name = match[1] if match else platform.machine()
    print(f"{cpu_name}, {len(harness.CORES)} cores, Python {platform.python_version()}\n")
    checkouts = harness.list_checkouts(baselines)
    options = harness.BenchmarkOptions(file, scale, repeats, re.compile(only).search, models, others, checkouts)
    if SERVER_PARTS.keys() & parts:
        with harness.run_servers() as servers:
            for name in filter(SERVER_PARTS.get, parts):
                print(*SERVER_PARTS[name](servers, options), sep="\n", flush=True)
    for name in filter(LOCAL_PARTS.get, parts):
        print(*LOCAL_PARTS[name](options), sep="\n", flush=True)


main()
