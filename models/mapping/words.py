"""Grouping of a speech recognizer's word list into turns, for responses that contain no utterances.

Each public function returns a list of `{"speaker", "start", "transcript"}` objects in time order.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

type Turn = dict[str, Any]

_SENTENCE_ENDINGS = (".", "?", "!", "。", "？", "！")


class _Word(NamedTuple):
    speaker: Any
    start: Any  # a number or a numeric string
    text: str


def group_transcribe_words(results: dict[str, Any]) -> list[Turn]:
    """Group the `results` of an Amazon Transcribe batch job that has no `audio_segments`."""
    speaker_labels = results.get("speaker_labels") or {}
    speakers_by_start = {
        item["start_time"]: segment["speaker_label"]
        for segment in speaker_labels.get("segments") or ()
        for item in segment["items"]
    }
    channels = (results.get("channel_labels") or {}).get("channels") or [results]
    words: list[_Word] = []
    for channel in channels:
        for item in channel.get("items") or ():
            text = item["alternatives"][0]["content"]
            start = item.get("start_time")
            if start is not None:
                speaker = item.get("speaker_label") or speakers_by_start.get(start) or channel.get("channel_label")
                words.append(_Word(speaker, start, text))
            elif words:  # punctuation has no time
                words[-1] = words[-1]._replace(text=words[-1].text + text)
    return _group_words(words)


def group_deepgram_words(channels: list[dict[str, Any]]) -> list[Turn]:
    """Group the words of Deepgram's `channels`. With several channels, a channel's index is its speaker."""
    words = []
    for channel_index, channel in enumerate(channels):
        for alternative in channel["alternatives"][:1]:
            for word in alternative.get("words") or [{"word": alternative["transcript"]}]:
                speaker = channel_index if len(channels) > 1 else word.get("speaker")
                words.append(_Word(speaker, word.get("start"), word.get("punctuated_word") or word["word"]))
    return _group_words(words)


def group_assemblyai_words(words: list[dict[str, Any]]) -> list[Turn]:
    """Group the `words` of an AssemblyAI transcript."""
    return _group_words(_Word(word.get("speaker"), word["start"], word["text"]) for word in words)


def _group_words(words: Iterable[_Word]) -> list[Turn]:
    """Start a turn at each change of speaker or, without speakers, after each sentence."""
    groups: list[list[_Word]] = []
    for word in sorted((word for word in words if word.text), key=lambda word: float(word.start or 0)):
        if groups and _continues_turn(groups[-1][-1], word):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [
        {"speaker": group[0].speaker, "start": group[0].start, "transcript": " ".join(word.text for word in group)}
        for group in groups
    ]


def _continues_turn(previous_word: _Word, word: _Word) -> bool:
    if word.speaker != previous_word.speaker:
        return False
    return word.speaker is not None or not previous_word.text.endswith(_SENTENCE_ENDINGS)
