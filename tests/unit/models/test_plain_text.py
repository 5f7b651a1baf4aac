"""Tests of text transcripts: `Speaker: text` lines and the exports of chat and meeting apps."""

import pytest

from models.errors import TurnstreamError
from tests.support.transcripts import read_transcript

TURNS = [("Ada Lee", "Is a table free?"), ("Bo", "One thing: for how many?"), ("Ada Lee", "Two, at 7:30.")]


@pytest.fixture
def read_text(tmp_path):
    return lambda content: read_transcript(tmp_path / "chat.txt", content)


def format_turns(template):
    return "".join(template.format(name=name, text=text, m=15 + index) for index, (name, text) in enumerate(TURNS))


@pytest.mark.parametrize(
    "prefix",
    [
        "1/4/27, 10:{m}\u202fAM - ",
        "04/01/2027 10:{m} - ",
        "04.01.27, 10:{m} - ",
        "04-01-2027 10:{m} - ",
        "4.1.2027 klo 10.{m} - ",
        "04/01/27 10.{m} - ",
        "2027-01-04, 10:{m} a.m. - ",
        "2027-01-04 10 h {m} - ",
        "4/1/2027, 10:{m} a.\xa0m. - ",
        "04/01/2027 10:{m} da manhã - ",
        "04.01.27, 10:{m} vorm. - ",
        "4.01.2027 ÖS 10:{m} - ",
        "04/01/2027, 10:{m} PG - ",
        "2027/1/4 下午10:{m} - ",
        "2027. 1. 4. 오후 10:{m} - ",
        "2027년 1월 4일 오후 10:{m}, ",
        "4.01.27 г., 10:{m} ч. - ",
        "٤\u200f/١\u200f/٢٠٢٧، ١٠:{m} م - ",
        "4/1/27, 10:{m} अपराह्न - ",
        "10:{m}, 04/01/2027 - ",
        "4 Jan 2027, 10:{m} - ",
        "Jan 4, 2027, 10:{m} PM - ",
        "04/01/2027, 10:{m}:03: ",
        "[04/01/2027, 10:{m}:03] ",
        "[1/4/27, 10:{m}:03\u202fPM] ",
        "[04/01/2027 à 10:{m}:03] ",
        "[4.1.2027 klo 10.{m}.03] ",
        "[2027/1/4 上午10:{m}:03] ",
        "[10:{m}, 04/01/2027] ",
        "[04/01, 10:{m}] ",
        "(10:{m}:03 AM) ",
        "(2027-01-04 10:{m}:03) ",
        "10:{m} AM | ",
        "2027-01-04T10:{m}:00Z ",
        "00:{m}:03\t",
        "[00:{m}.000 --> 00:{m}.900]  ",
        "[{m}.00s -> {m}.90s] ",
        "00:{m}:00 - 00:{m}:09 ",
        "",
        "- ",
    ],
)
def test_time_before_the_name_is_read_in_any_locale(read_text, prefix):
    assert read_text(format_turns(prefix + "{name}: {text}\n")).turns == TURNS


@pytest.mark.parametrize(
    "template",
    [
        "**{name}:** {text}\n",
        "**{name}**: {text}\n\n",
        "[10:{m}] **{name}:** {text}\n",
        "{name}：{text}\n",
        "{name} : {text}\r\n",
        "[{name}]: {text}\n",
        "[{name}] {text}\n",
        "{name}:\n{text}\n\n",
        "{name} (10:{m} PM): {text}\n",
        "{name} [00:{m}:03]: {text}\n",
        "{name} 10:{m}: {text}\n",
        "{name}   0:{m} {text}\n",
        "[{name}] [오후 3:{m}] {text}\n",
        "[10:{m}] <{name}> {text}\n",
        "10:{m}\t{name}\t{text}\n",
        "10:{m}:03 From {name} to Everyone:\n\t{text}\n",
        "2027-01-04 10:{m}:03 From  {name}  to  Cy Young(Direct Message) : {text}\n",
        "10:{m}:03\t From {name} : {text}\n",
        "10:{m}:03 Von {name} an Alle:\n\t{text}\n",
        "10:{m}:03 De {name} à Tout le monde:\n\t{text}\n",
        "from {name} to everyone:    2:{m} PM\n{text}\n",
        "{name}   0:{m}\n{text}\n\n",
        "{name} 0:{m}\n{text}\n",
        "{name}  1:00:{m}  \n\n{text}\n\n",
        "**{name}** 0:{m}\n{text}\n\n",
        "[{name}] 10:{m}:03\n{text}\n\n",
        "{name} (00:{m}):\n{text}\n\n",
        "{name} — Today at 10:{m} AM\n{text}\n",
        "{name} — 04/01/2027 10:{m}\n{text}\n",
        "{name}, [04.01.2027 10:{m}]\n{text}\n\n",
        "{name}  [10:{m} AM]\n{text}\n\n",
        "[1/4/2027 10:{m} AM] {name}\n{text}\n\n\n",
        "[04-Jan-27 10:{m} AM] {name}\n{text}\n\n",
        "00:{m}:03 {name}\n{text}\n\n",
        "{name}\n10:{m} AM\n{text}\n\n",
        "00:{m}:03\n{name}\n{text}\n\n",
        "00:{m}:00\n\n{name}: {text}\n\n",
        "0:0:{m}.0 --> 0:0:{m}.9\n{name}\n{text}\n",
    ],
)
def test_layout_is_inferred(read_text, template):
    result = read_text(format_turns(template))
    assert result.turns == TURNS
    assert [utterance.end for utterance in result.utterances] == [False, False, True]


@pytest.mark.parametrize(
    ("header", "template", "footer", "skipped_count"),
    [
        ("Date: 4 January 2027\nTicket: 5521\n\n", "{name}: {text}\n", "", 2),
        ("Subject: A table\nDate: 2027-01-04\n", "{name}: {text}\n", "", 2),
        ("Chat ID: 88\nBo: Bo Diaz\nQueue: sales\n-----\n", "{name}: {text}\n", "", 4),
        ("Vorgang: 5521\nKunde: Ada Lee\n\n", "{name}: {text}\n", "", 2),
        ("Call started 10:15\n", "{name}: {text}\n", "*** Bo left ***\n", 2),
        (
            "Call-20270104_101500-Meeting Recording\nJanuary 4, 2027, 10:15AM\n3m 2s\n\nBo started transcription\n\n",
            "{name}   0:{m}\n{text}\n\n",
            "Bo stopped transcription\n",
            5,
        ),
        ("SPEAKERS\nAda Lee, Bo\n\n", "{name}  0:{m}\n{text}\n\n", "Transcribed by https://otter.ai\n", 3),
        (
            "=====\nGuild: Diner\nChannel: booking\n=====\n\n",
            "[1/4/2027 10:{m} AM] {name}\n{text}\n\n",
            "{Attachments}\nhttps://example.com/a.png\n\n=====\nExported 3 message(s)\n=====\n",
            9,
        ),
        (
            "Conversation with Diner\nStarted on January 4, 2027 at 10:15 AM London time GMT (GMT+0000)\n\n---\n\n",
            "10:{m} AM | {name}: {text}\n\n",
            "--- January 5, 2027 ---\n\n---\nExported from Diner on January 5, 2027 at 09:00 AM London time\n",
            6,
        ),
        (
            "[04/01/2027, 10:14:00] Diner: \u200eMessages and calls are end-to-end encrypted.\n",
            "[04/01/2027, 10:{m}:00] {name}: {text}\n",
            "",
            1,
        ),
        (
            '04/01/2027, 10:14 - Bo changed the subject to "Dinner: Friday"\n',
            "04/01/2027, 10:{m} - {name}: {text}\n",
            "04/01/2027, 10:19 - Bo left\n",
            2,
        ),
        (
            "Chat started: 2027-01-04 10:14 AM UTC\n\n(10:14:01 AM) *** Bo joined the chat ***\n",
            "(10:{m}:00 AM) {name}: {text}\n",
            "(10:19:01 AM) *** Ada Lee has commented: good ***\n",
            3,
        ),
        (
            "",
            "10:{m}:03 From {name} to Everyone:\n\t{text}\n",
            '10:19:03 From Bo to Everyone:\n\tReacted to "Two, at..." with 👍\n',
            2,
        ),
    ],
    ids=lambda value: str(value)[:16],
)
def test_headers_and_notices_are_skipped_and_counted(read_text, header, template, footer, skipped_count):
    result = read_text(header + format_turns(template) + footer)
    assert result.turns == TURNS
    assert result.notices == f"lines skipped as headers or notices: {skipped_count}"


def test_lines_without_the_file_prefix_continue_a_message(read_text):
    content = (
        "1/4/27, 10:15 - Ada: Details\nGuests: two\n10:30 suits me\n[09:00] Cy: pasted\n\ufeff1/4/27, 10:16 - Bo: Ok\n"
    )
    assert read_text(content).turns == [("Ada", "Details Guests: two 10:30 suits me [09:00] Cy: pasted"), ("Bo", "Ok")]


def test_joined_exports_may_differ_in_style(read_text):
    content = format_turns("1/4/27, 10:{m} - {name}: {text}\n") + "\x1b[32m[1/4/27, 10:19:00] Bo: Ok\x1b[0m\n"
    assert read_text(content).turns == [*TURNS, ("Bo", "Ok")]


def test_timed_speaker_may_have_any_name(read_text):
    names = ["~ Cy", "+1 (555) 010-0100", "🌻", "mum", "the plumber (do not answer!)"]
    content = "".join(f"\u200e[04/01/2027, 10:15:03] \u202a{name}\u202c: \u200eimage omitted\n" for name in names)
    assert [speaker for speaker, _ in read_text(content).turns] == names


@pytest.mark.parametrize(
    "name",
    ["A", "Speaker 1", "support agent", "Support agent", "Lee, Ada", "Ada de la Cruz", "客服", "Agent (Bo)", "Q"],
)
def test_untimed_speaker_is_recognized(read_text, name):
    assert read_text(f"Cy: Hello\n{name}: Hi\n").turns == [("Cy", "Hello"), (name, "Hi")]


@pytest.mark.parametrize("line", ["Here is the thing: Hi", "Well, look: Hi", "at 10:15 then", "see https://a.b"])
def test_sentence_with_a_colon_continues_the_turn(read_text, line):
    assert read_text(f"Cy: Hello\n{line}\nBo: Bye\n").turns == [("Cy", f"Hello {line}"), ("Bo", "Bye")]


def test_turns_without_a_time_mix_with_timed_turns(read_text):
    assert read_text("[10:15] Ada: Hi\nBo: Hello\n").turns == [("Ada", "Hi"), ("Bo", "Hello")]


def test_hard_wrapped_turns_are_joined(read_text):
    content = "".join(f"{name}: start\n" + "more words\n" * 12 for name in ("Ada", "Bo", "Ada"))
    assert read_text(content).texts == ["start" + " more words" * 12] * 3


def test_timed_text_without_speakers_is_read(read_text):
    content = "[00:00.000 --> 00:02.000]  Is a table free?\n[00:02.000 --> 00:03.000]  For two.\n"
    assert read_text(content).turns == [(None, "Is a table free?"), (None, "For two.")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nJust secret words.\n", "line 2: no layout.*`xxxx xxxxxx xxxxx.`"),
        ("Ada: Hi\n" + "secret prose\n" * 30, "line 2: no layout"),
        ("secret\n" * 5 + "Ada: Hi\n", "line 1: no layout"),
        ("Ada: Hi\n" + "10:15 ~ Bo ~ secret words, and more\n" * 3, "line 2: no layout.*`99:99 ~ xx ~ "),
    ],
    ids=lambda value: value[:16],
)
def test_file_without_a_layout_is_refused_without_its_text(read_text, content, message):
    with pytest.raises(TurnstreamError, match=message) as error_info:
        read_text(content)
    assert "secret" not in str(error_info.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[1/4/27 10:15] ada_l\nhi\n\n[1/4/27 10:16] the best!\nyo\n", [("ada_l", "hi"), ("the best!", "yo")]),
        ("10:15:03 From Ada to Everyone:\n\tLink: here\n", [("Ada", "Link: here")]),
        ("1/4/27, 10:14 - Bo left\n1/4/27, 10:15 - Ada: Hi\n1/4/27, 10:16 - Cy left\n", [("Ada", "Hi")]),
        ("1/4/27, 10:14 - Chats are encrypted. Read more: here\n1/4/27, 10:15 - Ada: Hi\n", [("Ada", "Hi")]),
        ("10:15\tAda\tHi\n\nTue, 05/01/2027\n10:16\tBo\tYo\n", [("Ada", "Hi"), ("Bo", "Yo")]),
        ("Ada: 12345678\nBo: ok\n\nAda: bye\n", [("Ada", "12345678"), ("Bo", "ok"), ("Ada", "bye")]),
        ("Ada | Sales | EU: Hi\nSupport agent: how so\n", [("Ada | Sales | EU", "Hi"), ("Support agent", "how so")]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_line_that_fits_two_layouts_follows_the_file(read_text, content, expected):
    assert read_text(content).turns == expected


def test_intercom_export_over_two_days_stays_in_order(tmp_path):
    content = (
        "Conversation with Acme\nStarted on January 4, 2027 at 03:00 PM London time GMT (GMT+0000)\n\n---\n\n"
        "--- January 4, 2027 ---\n\n03:00 PM | Ada Lee: Where is my order?\n\n"
        "03:00 PM | Operator: Conversation ID: 7 \n \n Status: waiting\n\n"
        "--- January 5, 2027 ---\n\n01:00 PM | Bo from Acme: It ships today.\n\n01:00 PM | ada@example.com: Thanks\n\n"
        "---\nExported from Acme on January 5, 2027 at 02:00 PM London time GMT (GMT+0000)\n"
    )
    result = read_transcript(tmp_path / "a.txt", content)
    assert result.turns == [
        ("Ada Lee", "Where is my order?"),
        ("Operator", "Conversation ID: 7 Status: waiting"),
        ("Bo from Acme", "It ships today."),
        ("ada@example.com", "Thanks"),
    ]
    assert result.utterances[-1].timestamp == "January 5, 2027 01:00 PM"
