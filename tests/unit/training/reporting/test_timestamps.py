from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from training.reporting.timestamps import infer_parser

AFTERNOON = datetime(2027, 1, 14, 15, 30)
EPOCH_SECONDS = 1799940600


def parse_column(values, **options):
    return list(map(infer_parser(values, **options).parse_timestamp, values))


@pytest.mark.parametrize(
    "value",
    [
        "2027-01-14T15:30:00Z",
        "2027-01-14T15:30:00.000+09:00",
        "2027-01-14 15:30:00 UTC",
        "2027-01-14 15:30:00 -0500",
        " 2027/1/14 15:30 ",
        "2027-01-14, 3:30 p.m.",
        "2027年1月14日 15:30",
        "20270114T153000Z",
        20270114153000,
        EPOCH_SECONDS,
        float(EPOCH_SECONDS),
        f"{EPOCH_SECONDS}.000000",
        EPOCH_SECONDS * 10**3,
        str(EPOCH_SECONDS * 10**6),
        EPOCH_SECONDS * 10**9,
        "1/14/27, 3:30\u202fPM",
        "14/01/2027, 15:30:00",
        "14/1/2027, 3:30 p. m.",
        "14.01.2027 15:30",
        "Thu, 14 Jan 2027 15:30:00 GMT",
        "Thu Jan 14 15:30:00 +0000 2027",
        "Thu Jan 14 2027 15:30:00 GMT+0100 (Central European Standard Time)",
        "January 14th, 2027 at 3:30pm PST",
        "14-Jan-27 15:30",
        "Thu Jan 14 15:30:00 CET 2027",
    ],
)
def test_spellings_of_one_time(value):
    assert parse_column([value]) == [AFTERNOON]


@pytest.mark.parametrize(
    "value",
    [
        None,
        "",
        "10:15:03 AM",
        "00:01:02.500",
        0,
        12.5,
        1_250_000,
        -1,
        "n/a",
        "2027-02-30",
        "0001-01-01T00:00:00Z",
        float("inf"),
        "1e99",
        "Jan 14",
        "mar, 5 ene 2027",
        "2027-01-14 25:00",
        "2027-01-14 10:00 +99:00",
    ],
)
def test_value_without_a_valid_date(value):
    assert parse_column([value], time_zone=ZoneInfo("Asia/Tokyo")) == [None]


def test_spreadsheet_serial_dates_differ_from_offsets_into_a_recording():
    assert parse_column([46401.75, "46402"]) == [datetime(2027, 1, 14, 18), datetime(2027, 1, 15)]
    assert parse_column([120, 800, 46401]) == [None] * 3


@pytest.mark.parametrize(
    ("values", "expected_month", "is_assumed"),
    [
        (["04/01/2027", "13/01/2027"], 1, False),
        (["04/01/2027", "04/13/2027"], 4, False),
        (["04/01/2027", "05/01/2027"], 1, True),
        (["04/01/2027", "04/02/2027"], 4, True),
        (["4/1/27, 10:15 AM"], 4, True),
    ],
)
def test_date_order_is_inferred_from_the_whole_column(values, expected_month, is_assumed):
    assert parse_column(values)[0].month == expected_month
    assert infer_parser(values).is_order_assumed == is_assumed


def test_explicit_date_order():
    assert parse_column(["04/01/2027", "05/01/2027"], date_order="month-first")[0].month == 4


def test_time_zone_converts_only_absolute_times():
    values = [EPOCH_SECONDS, "2027-01-14T10:30:00-05:00", "Thu, 14 Jan 2027 15:30:00 GMT", "2027-01-14 15:30"]
    assert parse_column(values, time_zone=ZoneInfo("Asia/Tokyo")) == [datetime(2027, 1, 15, 0, 30)] * 3 + [AFTERNOON]


def test_duration_across_a_daylight_saving_change():
    parser = infer_parser([])
    assert parser.compute_minutes("2027-03-28T01:55:00+01:00", "2027-03-28T03:05:00+02:00") == 10
    assert parser.compute_minutes("2027-03-28T01:55:00", "2027-03-28T03:05:00+02:00") is None
