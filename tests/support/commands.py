"""Run the installed console scripts, and poll for conditions."""

import subprocess
import sys
import time
from pathlib import Path

BIN_DIRECTORY = Path(sys.executable).parent
POLL_INTERVAL_SECONDS = 0.05


def run_command(program, *args, check=True, **options):
    """Run `program`, a name in `BIN_DIRECTORY` or an absolute path, and return the `CompletedProcess`.

    A traceback on stderr always fails the test. If `check` is true, so does a non-zero exit code.
    """
    result = subprocess.run([BIN_DIRECTORY / program, *map(str, args)], capture_output=True, **options)
    assert not check or result.returncode == 0, result.stderr.decode()
    assert b"Traceback" not in result.stderr, result.stderr.decode()
    return result


def wait_until(condition, timeout_seconds=90, get_diagnostics=str):
    """Return the first truthy result of `condition()`. On timeout, fail with the text of `get_diagnostics()`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} seconds. {get_diagnostics()}"
        time.sleep(POLL_INTERVAL_SECONDS)
    return result
