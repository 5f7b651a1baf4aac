"""Patterns of the lines that chat and meeting apps export. Every quantifier is bounded, so matching is fast."""

import re
from functools import cache

import regex

from models.transcripts.formats.speaker_names import COLON_PATTERN, NAME_PATTERN

# The patterns of times are strings for this function, because they are slow to compile and many files need none.
compile_pattern = cache(regex.compile)

_DATE = (
    r"(?P<date>(?:\p{L}{2,10}\.?,? )?(?:"
    r"\d{1,4}[-/.年년]\s?\d{1,2}[-/.月월]\s?\d{1,4}[.日일]?"
    r"|\d{1,2}\.?[- ](?:de )?[\p{L}\p{M}]{3,10}\.?,?[- ](?:de )?\d{2,4}"
    r"|\p{L}{3,9}\.? \d{1,2}(?:st|nd|rd|th)?,? \d{4}))"
)
_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d{1,9})?"
_DATED_CLOCK = rf"(?:{_CLOCK}|\d\d?\.\d\d(?:\.\d\d)?|\d\d?\s?h\s?\d\d)"
_MERIDIEM = r"(?:\s?(?:[AaPp]\.?\s?[Mm]\b\.?|Z\b|UTC\b|GMT\b)(?:\s?[+-]\d\d:?\d\d)?|[+-]\d\d:\d\d)?"
_DAY_NAME = r"(?:(?:Today|Yesterday|\p{L}{3,6}day)(?: at)?,? |\p{Lu}\p{Ll}{2,9} (?:um|à|a las|às|alle|om) )?"
# Between a date and a time there may be a word such as "klo", or a meridiem such as "下午".
_TIME = rf"(?:{_DATE}[^\d:\[\]]{{1,16}}?{_DATED_CLOCK}{_MERIDIEM}|{_DAY_NAME}{_CLOCK}{_MERIDIEM}(?:,?\s{_DATE})?)"
# A delimiter after the time allows any locale's meridiem, such as "da tarde" or "ÖS".
_LOCAL_MERIDIEM = r"(?:\s?[\p{Ll}\p{Lo}\p{M}.'\s]{1,20}?|\s\p{Lu}[\p{Lu}.]{1,3})"
_ENCLOSED_TIME = (
    rf"(?P<time>(?:{_TIME}|\d\d?/\d\d?,?\s{_CLOCK}|(?:\p{{Lo}}{{1,4}}\s?){_CLOCK}|\d{{1,5}}\.\d{{1,3}}s?)"
    r"[^\d\[\]()]{0,20}?)(?:\s?(?:-{1,2}>|[-–])\s?[\d:.,]{3,16}s?)?"
)
_BRACKETED_TIME = rf"(?P<bracket>[\[(])\s?{_ENCLOSED_TIME}[\])]"
_TIME_RANGE = rf"(?P<time>{_TIME})(?:\s?[-–]\s?{_CLOCK})?"

# Far faster than the patterns below, each of which implies it: a digit or two spaces at the first colon, and a time.
MAY_HAVE_TIME = re.compile(
    r"(?=[^:\d]*+(?:\d|:\s\s)).*?(?:\d:\d\d|\d[^\d:]{1,17}\d\d?(?:\.|\s?h\s?)\d\d|[\[(]\s?\d{1,5}\.\d)", re.DOTALL
)
# A line that starts with a time. `rest` may be `Name: text`, a notice, a name, or text without a speaker.
TIME_FIRST = (
    rf"(?:{_BRACKETED_TIME}\s{{0,4}}(?:[-–—|:]\s)?"
    rf"|(?P<time>{_TIME}(?(date){_LOCAL_MERIDIEM}??))\s(?P<separator>[-–—|])\s(?!{_CLOCK})"
    rf"|{_TIME_RANGE}(?:(?P<separator>[:,])\s|\s{{1,8}}|$))(?P<rest>.*)"
)
# `Name (10:15): text`, `[Name] [10:15] text`, `Name 10:15: text` and `Name   10:15 text`.
NAME_FIRST = (
    rf"(?:\[{NAME_PATTERN}\]\s?{_BRACKETED_TIME}:?|{NAME_PATTERN}\s?{_BRACKETED_TIME}{COLON_PATTERN}"
    rf"|{NAME_PATTERN}\s(?P<time>{_TIME}):(?=\s)|{NAME_PATTERN}\s{{2,8}}(?P<time>{_TIME})\s)(?P<text>.*)"
)
_HEADER_NAME = rf"(?:\[{NAME_PATTERN}\]|{NAME_PATTERN})"
# A line of a name and a time, with the text on the next lines. Without `separator`, it could be a sentence.
BLOCK_HEADERS = (
    (
        rf"{_HEADER_NAME}(?:(?P<separator>,?\s{{0,4}}){_BRACKETED_TIME}"
        rf"|(?:(?P<separator>\s[-–—|•·]\s|:?\s{{2,16}}|\t|,\s|(?<=\])\s)|\s){_TIME_RANGE}):?"
    ),
    (
        rf"(?:{_BRACKETED_TIME}(?P<separator>\s{{1,4}})|{_TIME_RANGE}(?:(?P<separator>\s[-–—|]\s|\t)|\s{{1,8}}))"
        rf"{_HEADER_NAME}"
    ),
)
TIME_ONLY = rf"{_BRACKETED_TIME}|{_TIME_RANGE}"
DATE_ONLY = rf"{_DATE}(?:\s?\(\p{{L}}{{1,9}}\))?"
DATE_HEADING = rf"(?:[-=*]{{2,40}} ?{_DATE} ?[-=*]{{2,40}}|Started on {_DATE} at .*)"
TIME_OF_DAY = rf"\d\d?:\d\d(?::\d\d)?{_MERIDIEM}"
ANY_TIME_AT_EDGE = regex.compile(r"^\W{0,2}(?:\d{1,4}[-/.:]\d{1,2}[-/.:\]]|\d\d?:\d\d)|\d:\d\d\W{0,2}$")
MARKDOWN_PREFIX = regex.compile(r"(?:[-*>]{1,2} )?(?:(?P<before>[^*]{0,48})\*\*(?P<bold>[^*]{1,120})\*\*)?")
# Zoom and Webex name the recipient too, in the user's language.
SENDER_AND_RECIPIENT = regex.compile(
    r"(?i:from) (?P<speaker>.+?)(?: to .+)?"
    r"|(?:De|Von|Van|Da|Från|Fra|Od|От|从|從|開始|発信者|발신자) (?P<speaker>.+?)"
    r" (?:a|à|an|para|naar|aan|till|til|do|кому|到|至|对|に|수신자) .+"
)
NOTICE = regex.compile(
    r"\*{3}.*\*{3}|-{3}.*-{3}|[-=_*~─—]{3,}|Transcribed by https?://\S+|.{0,80}\b(?:started|stopped) transcription"
    r"|Meeting ended after \d\d:\d\d:\d\d.{0,4}"
    r"|Exported [\d\s,.]{1,16} message\(s\)|Exported from .{1,80} on .{1,80}\d{4}.{0,80}"
    r'|Replying to ".{0,80}":?|Reacted to ".{0,80}" with .{1,16}|Removed a .{1,16} reaction from ".{0,80}"'
)
# DiscordChatExporter lists these after a message's text.
ATTACHMENT_SECTION = regex.compile(r"\{(?:Attachments|Embed|Reactions|Stickers|Components|Forwarded Message)\}")
HEADER_FIELD_NAME = regex.compile(
    r"(?i)(?:\w+ )?(?:date|time|timestamp|ticket|subject|title|topic|duration|participants|attendees|speakers|channel"
    r"|guild|location|language|status|tags|url|id|number|started|ended|created|file|source|department|email|browser"
    r"|datum|uhrzeit|betreff|dauer|teilnehmer|fecha|hora|asunto|duración|participantes|sujet|objet|heure|durée|data)"
    r"(?: (?:on|at))?|日期|时间|主题|日時|件名"
)
