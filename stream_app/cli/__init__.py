"""The `turnstream` command.

Input: command-line arguments and `TURNSTREAM_*` variables. Output: text, files and an exit status.

`commands` and `registry` declare the subcommands. They import each implementation only when it runs,
so that `--help` is fast.
"""

import os
from typing import Any

import click

from models.runtime import limit_blas_threads
from stream_app.cli.commands import COMMANDS
from stream_app.cli.common import convert_errors
from stream_app.cli.registry import models_group


class _ErrorConvertingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with convert_errors():
            return super().invoke(ctx)


@click.group(cls=_ErrorConvertingGroup, commands=[*COMMANDS, models_group])
@click.version_option(package_name="turnstream")
def main() -> None:
    """Label conversations with dialogue acts and topics. Settings are TURNSTREAM_* environment variables."""
    limit_blas_threads()
    # multiprocessing starts its children with `python -c`, which would import modules from the working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
