import base64
import csv
import io
from dataclasses import replace
from datetime import date, datetime, timedelta

import lxml.html
import orjson
import pytest
from click.testing import CliRunner

from models.bundles.starters import load_starter
from models.inference.model import LoadedModel
from tests.support.data import write_jsonl
from training.cli import main
from training.reporting.contacts import Summary, summarize_labels
from training.reporting.page import render_page
from training.reporting.report import ReportOptions, build_report

FIRST_MONDAY = datetime(2027, 1, 4, 9)
REQUESTS = ["I need a table for two at an Italian restaurant tonight.", "What is the balance of my checking account?"]
NEW_REQUEST = "Is the union strike still blocking the harbour?"
MARKUP = '<script>alert(1)</script><img src="x">{{ 7 * 7 }}'
FORMULA = "=HYPERLINK(A1)"


def build_records(request, conversation_id, started_at, **fields):
    turns = [("customer", request, 0), ("agent", f"Let me check ticket {conversation_id}.", 3)]
    return [
        {
            "conversation_id": conversation_id,
            "speaker": speaker,
            "text": text,
            "timestamp": started_at and (started_at + timedelta(minutes=minutes)).isoformat(),
            **fields,
        }
        for speaker, text, minutes in turns
    ]


def generate_export(day_count=21):
    """Return 3 conversations a day for each of `REQUESTS`, and 3 more with `NEW_REQUEST` from day 14."""
    records = []
    for day in range(day_count):
        requests = [*REQUESTS, NEW_REQUEST] if day >= 14 else REQUESTS
        for index, request in enumerate(requests * 3):
            channel = "chat" if request == REQUESTS[0] else "email"
            records += build_records(request, f"{day}-{index}", FIRST_MONDAY + timedelta(day), Channel=channel)
    return records


def invoke_report(directory, records, *args, model="sgd"):
    data_path = write_jsonl(directory / "export.jsonl", records)
    arguments = ["report", "--model", model, "--data", data_path, "--embeddings", "none", *args]
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_report(directory, records, *args, **options):
    """Return the parsed page and the parsed JSON."""
    result = invoke_report(directory, records, "--out", directory / "report.html", "--json", *args, **options)
    assert result.exit_code == 0, result.stderr
    return lxml.html.fromstring((directory / "report.html").read_bytes()), orjson.loads(result.stdout)


def read_export(page, name):
    [url] = page.xpath("//a[@download=$name]/@href", name=name)
    return list(csv.reader(io.StringIO(base64.b64decode(url.partition(",")[2]).decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def dated_report(tmp_path_factory):
    return run_report(tmp_path_factory.mktemp("report"), generate_export(), "--by", "channel", "--period", "week")


def test_json_has_the_emerging_subject(dated_report):
    page, document = dated_report
    assert document["current"] == {"start": "2027-01-18", "end": "2027-01-24", "conversation_count": 63}
    assert document["baseline"] == {"start": "2027-01-04", "end": "2027-01-17", "conversation_count": 84}
    [subject] = document["emerging_subjects"]
    assert (subject["count"], subject["share"], subject["baseline_count"]) == (21, 0.3333, 0)
    assert [example["text"] for example in subject["examples"]] == [NEW_REQUEST]
    assert "strike" in " ".join(subject["terms"])
    assert subject["topics_yaml"] in page.get_element_by_id("emerging").text_content()


def test_tables_have_the_counts_of_the_export(dated_report):
    page, _ = dated_report
    assert ["restaurants", "63", "42.86"] in read_export(page, "reasons.csv")
    header, *weeks = read_export(page, "reasons-by-week.csv")
    assert weeks[0][:2] == ["2027-01-04", "2027-01-10"]
    assert [week[header.index("All conversations")] for week in weeks] == ["42", "42", "63"]
    assert [week[header.index("restaurants")] for week in weeks] == ["21"] * 3
    assert ["restaurants", "21", "21", "-16.67", ""] in read_export(page, "change.csv")
    assert ["restaurants", "2.0", "2.0", "3.0"] in read_export(page, "length.csv")
    assert ["chat", "63", "0.0", "2.0", "restaurants"] in read_export(page, "by-channel.csv")
    assert ["restaurants", "0", "63"] in read_export(page, "reasons-by-channel.csv")


def test_page_says_that_the_model_lacks_the_acts(dated_report):
    page, _ = dated_report
    assert "no complaint or escalation act" in page.get_element_by_id("rates").text_content()


def test_rates_count_conversations_and_not_turns(tmp_path):
    path = write_jsonl(tmp_path / "export.jsonl", generate_export(1))
    report = build_report(LoadedModel(load_starter("sgd")), str(path), None, ReportOptions())
    act_counts = [{"complaint": 3, "escalation": 1}, {"complaint": 1}, {}, {"inform": 2}]
    contacts = [
        replace(report.contacts[0], summary=Summary(reason="billing", turn_count=4, act_counts=counts))
        for counts in act_counts
    ]
    page = lxml.html.fromstring(render_page(replace(report, contacts=contacts, rated_acts=["complaint", "escalation"])))
    expected = [["Reason", "Complaint (%)", "Escalation (%)"], ["billing", "50.0", "25.0"]]
    assert read_export(page, "complaints-and-escalations.csv") == expected


def test_reason_has_the_largest_sum_of_confidences():
    topics = [(None, 1.0), (None, 1.0), ("login", 0.9), ("billing", 0.5), ("billing", 0.5)]
    labels = [{"topic": topic, "topic_confidence": confidence, "act": "ask"} for topic, confidence in topics]
    assert summarize_labels(labels) == Summary(reason="billing", turn_count=5, act_counts={"ask": 5})
    assert summarize_labels(labels[:2]).reason is None


def test_users_text_stays_text_and_the_page_loads_nothing(tmp_path):
    (tmp_path / "desk.yaml").write_text("keep: {'<b>queue': queue}")
    records = build_records(MARKUP, MARKUP, FIRST_MONDAY, queue=FORMULA) + build_records("Hi", "c", None, queue=MARKUP)
    page, _ = run_report(tmp_path, records, "--mapping", tmp_path / "desk.yaml")
    assert MARKUP in page.get_element_by_id("examples").text_content()
    assert page.xpath("//script | //img | //b | //link | //*[@src]") == []
    assert all(url.startswith("data:text/csv") for url in page.xpath("//@href"))
    assert {row[0] for row in read_export(page, "by-b-queue.csv")} == {"<b>queue", MARKUP, f"'{FORMULA}"}
    assert f"'{FORMULA}" in read_export(page, "reasons-by-b-queue.csv")[0]


@pytest.mark.parametrize("model", ["sgd", "switchboard"])
def test_report_without_timestamps(tmp_path, model):
    records = [record | {"timestamp": None} for record in generate_export(2)]
    page, document = run_report(tmp_path, records, model=model)
    assert document["emerging_subjects"] is None
    assert "No conversation has a date" in document["notes"][0]
    assert page.xpath("//section/@id") == ["reasons", "rates", "length", "examples"]
    assert sum(int(row[1]) for row in read_export(page, "reasons.csv")[1:]) == 12
    assert ("This model has no topics" in page.text_content()) == (model == "switchboard")


@pytest.mark.parametrize(("day_count", "expected"), [(7, "shorten --window"), (8, "there are 42 and 6")])
def test_short_export_is_not_reported_as_having_no_subjects(tmp_path, day_count, expected):
    page, document = run_report(tmp_path, generate_export(day_count))
    assert document["emerging_subjects"] is None
    assert expected in page.get_element_by_id("emerging").text_content()


def test_stray_dates_do_not_move_the_window(tmp_path):
    strays = build_records("Hi", "future", datetime(2072, 1, 4)) + build_records("Hi", "undated", None)
    _, document = run_report(tmp_path, generate_export() + strays)
    assert document["current"]["end"] == "2027-01-24"
    assert document["conversation_count"] == 149
    assert len(document["notes"]) == 2


def test_kept_identifiers_get_no_breakdown(tmp_path):
    (tmp_path / "desk.yaml").write_text("keep: {ticket: conversation_id, channel: Channel, queue: queue}")
    page, _ = run_report(tmp_path, generate_export(9), "--mapping", tmp_path / "desk.yaml")
    assert page.xpath("//a[starts-with(@download, 'by-')]/@download") == ["by-channel.csv"]


def test_only_a_significant_change_is_marked(dated_report):
    page, _ = dated_report
    _, largest_rise, *other_rows = read_export(page, "change.csv")
    assert largest_rise[-1] == "rise"
    assert {row[-1] for row in other_rows} == {""}
    assert page.get_element_by_id("change").text_content().count("▲") == 1


def test_until_excludes_later_days(tmp_path):
    page, document = run_report(tmp_path, generate_export(), "--until", date(2027, 1, 17))
    assert (document["conversation_count"], document["emerging_subjects"]) == (84, [])
    assert len(read_export(page, "reasons-by-day.csv")) == 1 + 14


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ([], "--out report.html, --json, or both"),
        (["--json", "--by", "queue"], "--by queue: no record"),
        (["--json", "--timezone", "Paris"], "Paris is not a time zone"),
        (["--json", "--until", "2020-01-01"], "on or before that date"),
        (["--json", "--until", "9999-12-31"], "expected a year"),
        (["--out", "missing/report.html"], "does not exist"),
        (["--out", "export.jsonl"], "is also input"),
    ],
)
def test_invalid_options(tmp_path, monkeypatch, args, expected):
    monkeypatch.chdir(tmp_path)
    result = invoke_report(tmp_path, generate_export(1), *args)
    assert result.exit_code != 0
    assert expected in result.stderr
