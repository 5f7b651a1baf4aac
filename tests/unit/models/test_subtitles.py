"""Tests of WebVTT and SubRip captions."""

import pytest

from tests.support.transcripts import read_transcript


@pytest.fixture
def read_cues(tmp_path):
    def read_payloads(*payloads):
        cues = (
            f"{index + 1}\n00:{index:02}.000 --> 00:{index:02}.900\n{text}\n\n" for index, text in enumerate(payloads)
        )
        result = read_transcript(tmp_path / "call.vtt", "WEBVTT\n\n" + "".join(cues))
        assert result.rejections == []
        return result.turns

    return read_payloads


@pytest.mark.parametrize(
    "template",
    ["{}: {}", "[{}]: {}", "[{}] {}", "({}) {}", ">> {}: {}", "- {}: {}", "<v {}>{}", "<v.a.b {}>{}</v>", "{}:\n{}"],
)
@pytest.mark.parametrize("names", [("Ada Lee", "Bo"), ("SPEAKER_00", "SPEAKER_01"), ("speaker 0", "speaker 1")])
def test_speaker_prefix_is_removed_from_the_text(read_cues, template, names):
    turns = [(names[0], "Is a table free?"), (names[1], "for how many")]
    assert read_cues(*(template.format(*turn) for turn in turns)) == turns


def test_meeting_display_names_are_speakers(read_cues):
    names = ["Ada Lee (she/her)", "ana de lima", "Lee, Bo (Sales)", "Cy's iPad", "Di Wu | Big Sales Team", "田中 太郎"]
    assert [speaker for speaker, _ in read_cues(*(f"{name}: Hello." for name in names))] == names


@pytest.mark.parametrize(
    "payloads",
    [
        ["The trouble: no table is free.", "This is what I want: a booth.", "Two options: wait or go."],
        ["Das Problem: kein Tisch ist frei.", "Zwei Dinge: ein Tisch und ein Taxi."],
        ["Remember: Bring the card.", "Yes.", "It opens at 7:30.", "See https://example.com"],
        ["[Music] good evening", "[Music] welcome back", "(laughs) Thanks.", "[APPLAUSE]"],
        ["Listen: I need a table.", "Good news: It is free.", "Bottom line: we are late."],
        ["问题是这样的：没有空位。", "注意：明天关门。", "好的。", "再见。", "谢谢。"],
        ["Then he told Ada: Sit down.", "-5 degrees outside."],
    ],
)
def test_colon_or_bracket_in_a_sentence_is_not_a_speaker(read_cues, payloads):
    assert read_cues(*payloads) == [(None, payload) for payload in payloads]


@pytest.mark.parametrize(
    ("payload", "speakers"),
    [
        ("- Ready?\n- Yes.", [None, None]),
        ("-Ready? -Yes.", [None, None]),
        ("Ready?\n– Yes.", [None, None]),
        ("&gt;&gt; Ready? &gt;&gt; Yes.", [None, None]),
        ("ADA: Ready?\nBO: Yes.", ["ADA", "BO"]),
        ("ADA: Ready? BO: Yes.", ["ADA", "BO"]),
        ("<v Ada>Ready?</v> <v Bo>Yes.</v>", ["Ada", "Bo"]),
        ("<v Ada>Ready?</v> Yes.", ["Ada", None]),
    ],
)
def test_cue_with_two_voices_gives_two_turns(read_cues, payload, speakers):
    assert read_cues(payload) == list(zip(speakers, ["Ready?", "Yes."], strict=True))


@pytest.mark.parametrize(
    ("payload", "text"),
    [
        ("{\\an8}{\\pos(1,2)}A table", "A table"),
        ("<c.a-b.c>A</c> <lang en-GB>table</lang>", "A table"),
        ("A<00:00:00.500><c> table</c>", "A table"),
        ("<ruby>東<rt>ひがし</rt>京<rt>きょう</ruby>", "東京"),
        ("&lrm;A<br>table &lt;b&gt; 3 < 4", "A table <b> 3 < 4"),
        ("A\n\ntable", "A table"),
        ("\nA\n \ntable\n\nNOTE a\ncomment", "A table"),
        ("42", "42"),
    ],
)
def test_markup_and_blank_lines_are_removed(read_cues, payload, text):
    assert read_cues(payload, "Bye") == [(None, text), (None, "Bye")]


@pytest.mark.parametrize(
    ("payloads", "texts"),
    [
        (
            ["a table", "a table\nfor two", "for two\nfor two", "for two\nplease"],
            ["a table", "for two", "for two", "please"],
        ),
        ([" \na<00:00:00.500><c> table</c>", "a table\n "], ["a table"]),
        (["<u>A</u> table", "A table", "A <u>table</u>", "<u>A</u> table", "A <u>table</u>"], ["A table", "A table"]),
        (['<font color="#0f0">A</font> table', 'A <font color="#0f0">table</font>'], ["A table"]),
        (["a", "a table", "a table please", "bye"], ["a table please", "bye"]),
        (["No.", "No.", "<i>No.</i>"], ["No."] * 3),
    ],
)
def test_only_redisplayed_text_is_dropped(read_cues, payloads, texts):
    assert [text for _, text in read_cues(*payloads)] == texts


def test_parts_of_a_teams_utterance_are_joined(tmp_path):
    cues = [("7-0", "Ada", "A table"), ("8-0", "Bo", "Mhm."), ("7-1", "Ada", "for two.")]
    content = "WEBVTT\n\n" + "".join(
        f"0a-1b/{part}\n0:0:{index}.5 --> 0:0:9.0\n<v {name}>{text}</v>\n\n"
        for index, (part, name, text) in enumerate(cues)
    )
    assert read_transcript(tmp_path / "a.vtt", content).turns == [("Ada", "A table for two."), ("Bo", "Mhm.")]


def test_metadata_blocks_are_not_text(tmp_path):
    content = (
        "WEBVTT\nKind: captions\n\nREGION\nid:a\n\nSTYLE\n::cue { color: red }\n\n"
        "the first cue\n00:01.000 --> 00:02.000 region:a\nNOTE the door.\n\nNOTE\nunspoken\n"
    )
    result = read_transcript(tmp_path / "a.vtt", content)
    assert (result.texts, result.notices) == (["NOTE the door."], "")


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n", "\r\r\n"])
def test_cue_numbers_are_not_text(tmp_path, line_break):
    content = "1\n00:01,000 --> 00:02,000\nHi\n\n2\n00:03,000 --> 00:04,000\n42\n\n3\n0:00:05,0 --> 0:00:06,0\nBye\n"
    assert read_transcript(tmp_path / "a.srt", content.replace("\n", line_break)).texts == ["Hi", "42", "Bye"]


def test_invalid_timing_line_costs_one_cue(tmp_path):
    content = "1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n00:0x:03,000 --> 00:00:04,000\nLost\n"
    result = read_transcript(tmp_path / "a.srt", content)
    assert result.texts == ["Hi"]
    assert "line 6: expected a cue's timing line" in result.rejections[0]


# Cases for the rules of "WebVTT file parsing" and "WebVTT cue text parsing rules" in the W3C specification.
TIMING = "00:01.000 --> 00:02.000"


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (f"\ufeffWEBVTT\tA title\n\n{TIMING}\nHi", ["Hi"]),
        (f"WEBVTT {TIMING}\nA header\n\n{TIMING}\nHi", ["Hi"]),
        (f"WEBVTT\nX-TIMESTAMP-MAP=LOCAL:00:00:00.000,MPEGTS:0\n{TIMING}\nHi", ["Hi"]),
        (f"WEBVTT\r\r{TIMING}\rHi\r\n\n{TIMING}\r\nBye\r", ["Hi", "Bye"]),
        (f"WEBVTT\n\n{TIMING}\nHi\n{TIMING}\nBye", ["Hi", "Bye"]),
        (f"WEBVTT\n\n{TIMING}\n\n{TIMING}\nHi\n\n{TIMING}", ["Hi"]),
        ("WEBVTT\n\n \t\f00:01.000\f-->\t00:02.000align:end\nHi\n\n00:03.000-->00:04.000\nBye", ["Hi", "Bye"]),
        ("WEBVTT\n\n000000:00:01.000 --> 0:00:02.000\nHi", ["Hi"]),
        (f"WEBVTT\n\n{TIMING}\nHi\n\nNOTE\n{TIMING}\nOh\n\nWEBVTT 2\n{TIMING}\nBye", ["Hi", "Oh", "Bye"]),
        (f"WEBVTT\n\n{TIMING}\nHi\n\n Is this an ID? \n{TIMING}\nBye", ["Hi", "Bye"]),
        (f"WEBVTT\n\n{TIMING}\nHi\n\nNOTE\ta\n \nb\n\nSTYLE \n::cue {{}}\n\nREGION\nid:a", ["Hi"]),
        (f"WEBVTT\n\n{TIMING}\nH\0i", ["H\ufffdi"]),
        (f"WEBVTT\n\nNOTE was {TIMING}\n\n{TIMING}\nHi", ["Hi"]),
        ("WEBVTT", []),
        ("WEBVTT\n\nNOTE silence\n", []),
    ],
)
def test_file_parsing_follows_the_specification(tmp_path, content, texts):
    result = read_transcript(tmp_path / "a.vtt", content)
    assert (result.texts, result.rejections) == (texts, [])


@pytest.mark.parametrize(
    "timing",
    ["x00:03.000 --> 00:04.000", "00:03.000 x --> 00:04.000", "00:03.000 -->", "-->", "-0:03.000 --> 00:04.000"],
)
def test_invalid_timing_line_is_not_speech(tmp_path, timing):
    result = read_transcript(tmp_path / "a.vtt", f"WEBVTT\n\n{TIMING}\nHi\n\n{timing}\nLost\n\n{TIMING}\nBye")
    assert (result.texts, len(result.rejections)) == (["Hi", "Bye"], 1)


@pytest.mark.parametrize(
    ("payload", "turn"),
    [
        ("<v.a.b\tAda  &amp;\nBo >Hi", ("Ada & Bo", "Hi")),
        ("<v>Hi</v>", (None, "Hi")),
        ("<v Ada><b><i>Hi</b></u>\nthere", ("Ada", "Hi there")),
        ("<c.#ff0.a+b>Hi</c><.a> <x>there</>", (None, "Hi there")),
        ("<ruby>東<rt><b>ひ</b>がし</rt>京<rt><i>きょう</i></ruby>都", (None, "東京都")),
        ("&#72;&#x69; &amp &lt;i&gt; &amp;amp; &x; a&nbsp;b", (None, "Hi & <i> &amp; &x; a\xa0b")),
        ("it is in C:\\home\\New\\hi\nso\\Nopen\\hit", (None, "it is in C:\\home\\New\\hi so open it")),
        ("1 <> 2, 3 < 4 > 2, a --> b", (None, "1 <> 2, 3 < 4 > 2, a --> b")),
    ],
)
def test_cue_text_parsing_follows_the_specification(read_cues, payload, turn):
    assert read_cues(payload) == [turn]
