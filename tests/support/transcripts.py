"""Write a transcript file and read it in this process."""

from typing import NamedTuple

from models.mapping.loader import load_mapper
from models.transcripts.reader import TranscriptReader


class ReadResult(NamedTuple):
    records: list
    rejections: list
    notices: str

    @property
    def utterances(self):
        return [parsed.utterance for parsed in self.records if parsed.utterance.text is not None]

    @property
    def turns(self):
        return [(utterance.speaker, utterance.text) for utterance in self.utterances]

    @property
    def texts(self):
        return [utterance.text for utterance in self.utterances]


def read_transcript(path, content=None, mapping=None, **options):
    """Read `path`, after writing `content` (text or bytes) to it if that is given."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rejections = []
    reader = TranscriptReader(str(path), mapping and load_mapper(str(mapping)), rejections.append, **options)
    records = [parsed for batch in reader for parsed in batch]
    return ReadResult(records, rejections, "\n".join(reader.list_notices()))
