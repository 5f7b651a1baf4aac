"""The `turnstream-train` command: argument parsing and printing. Imports are lazy, so that `--help` is fast."""

import os
from importlib.util import find_spec
from typing import Any

import click

from models.errors import TurnstreamError
from training.cli.acts import train_acts
from training.cli.evaluate import evaluate_model
from training.cli.keywords import suggest_keywords
from training.cli.report import write_report
from training.cli.topics import train_topics
from training.reproduce.command import reproduce


class _TrainingGroup(click.Group):
    """Prints a `TurnstreamError` from any subcommand as a message without a traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except TurnstreamError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_TrainingGroup, commands=[train_acts, train_topics, suggest_keywords, evaluate_model, write_report, reproduce]
)
def main() -> None:
    """Train and evaluate turnstream's models."""
    if not find_spec("torch"):
        raise TurnstreamError("training needs the `train` extra: pip install '.[train]' in a checkout")
    from loky import cpu_count

    # torch and NumPy count the host's cores and ignore a container's CPU limit.
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count(only_physical_cores=True)))
