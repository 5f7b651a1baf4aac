import re
from contextlib import nullcontext

import jsonschema
import orjson
import pytest

from models.errors import InvalidRecordError
from models.records.events import EVENT_TYPES, build_json_schema
from models.records.utterance import parse_utterance
from stream_app.settings import Settings, get_description
from tests.support.commands import run_command
from tests.support.data import REPOSITORY_ROOT

PAGES = [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/**/*.md")]


def format_settings_table():
    lines = ["| Name | Default | Meaning |", "| --- | --- | --- |"]
    for name in Settings.__struct_fields__:
        default = getattr(Settings(), name)
        if isinstance(default, bool):
            default = str(default).lower()
        default_cell = "" if default is None else f"`{default}`"
        lines.append(f"| `{name.upper()}` | {default_cell} | {get_description(name)} |")
    return "\n".join(lines) + "\n"


def test_settings_page_matches_the_code():
    table = format_settings_table()
    assert table in (REPOSITORY_ROOT / "docs/settings.md").read_text(), f"the table should be:\n{table}"


@pytest.mark.parametrize("event_type", EVENT_TYPES)
def test_published_schema_matches_the_code(event_type):
    published = (REPOSITORY_ROOT / f"docs/schemas/{event_type}.json").read_bytes()
    assert published == run_command("turnstream", "schema", event_type).stdout


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"end": False},
        {"end": True},
        {"text": ""},
        {"text": 1},
        {"text": "", "speaker": 7},
        {"text": "", "speaker": "x" * 513},
    ],
)
def test_input_schema_accepts_what_the_parser_accepts(record):
    is_valid = jsonschema.Draft202012Validator(orjson.loads(build_json_schema("utterance"))).is_valid(record)
    with nullcontext() if is_valid else pytest.raises(InvalidRecordError):
        parse_utterance(record, "e", b"key")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_cited_source_files_exist(page):
    paths = re.findall(r"`((?:models|stream_app|training|deploy|tests)/[\w/.-]+\.(?:py|lua|yaml))`", page.read_text())
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []
