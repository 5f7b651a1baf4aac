"""The `turnstream-train report` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from training.cli.common import INPUT_PATH, OUTPUT_FILE, add_input_options, get_registry_url

if TYPE_CHECKING:
    from models.mapping.mapper import RecordMapper
    from training.reporting.periods import PeriodUnit
    from training.reporting.timestamps import DateOrder


def _load_time_zone(context: click.Context, parameter: click.Parameter, name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise click.BadParameter(f"{name} is not a time zone; expected a name such as Europe/Paris") from None


@click.command("report")
@click.option("--model", "model_name", required=True, help="A bundle directory, a starter or a registry version.")
@click.option("--data", "data_path", type=INPUT_PATH, required=True, help="Transcripts, ideally with timestamps.")
@add_input_options
@click.option("--out", "output_path", type=OUTPUT_FILE, help="The HTML page to write.")
@click.option("--json", "as_json", is_flag=True, help="Print the emerging subjects as JSON.")
@click.option("--by", "field_names", multiple=True, help="A column or kept field to break down by. Default: all kept.")
@click.option("--period", "period_unit", type=click.Choice(["day", "week"]), help="Default: week, above 28 days.")
@click.option(
    "--window",
    "window_days",
    type=click.IntRange(1, 366),
    default=7,
    show_default=True,
    help="Number of latest days to compare with those before.",
)
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), help="The last day to include. Default: the data's last.")
@click.option("--timezone", "time_zone", callback=_load_time_zone, help="The zone of the days, such as Europe/Paris.")
@click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="Of 04/01/2027. Default: inferred.")
@click.option("--embeddings", "embeddings_name", help="A Model2Vec model's name or directory, or `none`.")
def write_report(
    model_name: str,
    data_path: str,
    mapper: RecordMapper | None,
    encoding: str | None,
    output_path: Path | None,
    as_json: bool,
    field_names: tuple[str, ...],
    period_unit: PeriodUnit | None,
    window_days: int,
    until: datetime | None,
    time_zone: ZoneInfo | None,
    date_order: DateOrder | None,
    embeddings_name: str | None,
) -> None:
    """Report contact reasons, their trends and emerging subjects, as one self-contained HTML page."""
    if not output_path and not as_json:
        raise click.UsageError("pass --out report.html, --json, or both")
    if output_path and not output_path.parent.is_dir():
        raise click.BadParameter(f"the directory {output_path.parent} does not exist", param_hint="--out")
    from models.bundles.resolver import resolve_bundle
    from models.inference.model import LoadedModel
    from models.io.atomic import check_output_is_not_input, open_atomic
    from training.reporting.page import render_page
    from training.reporting.report import ReportOptions, build_report, encode_json_report, list_notes

    check_output_is_not_input(output_path, data_path)
    options = ReportOptions(
        field_names=field_names,
        period_unit=period_unit,
        window_days=window_days,
        until=until.date() if until else None,
        time_zone=time_zone,
        date_order=date_order,
        embeddings_name=embeddings_name,
    )
    report = build_report(
        LoadedModel(resolve_bundle(model_name, get_registry_url())), data_path, mapper, options, encoding
    )
    for note in list_notes(report):
        click.echo(note, err=True)
    if output_path:
        with open_atomic(output_path) as file:
            file.write(render_page(report).encode(errors="replace"))
        click.echo(f"wrote {output_path}", err=True)
    if as_json:
        click.echo(encode_json_report(report))
