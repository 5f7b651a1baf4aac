"""Conversion of text in any encoding to UTF-8."""

import codecs
from io import BytesIO
from itertools import chain, filterfalse

from models.errors import TurnstreamError
from models.transcripts.source import ReadContext
from models.transcripts.streams import Chunks

UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_DEFAULT_CODE_PAGE = "cp1252"
# What Excel writes in each locale.
_CODE_PAGES = [f"cp{number}" for number in (874, 932, 949, 950, *range(1250, 1258))] + ["gb18030", "mac_roman"]


def validate_encoding(encoding: str) -> None:
    """Raise unless `encoding` is the name of a text encoding."""
    try:
        "x".encode(encoding)
    except LookupError, ValueError:
        raise TurnstreamError(f"--encoding {encoding!r} is not a text encoding, such as utf-8 or cp1252") from None


def transcode_chunks(chunks: Chunks, encoding: str) -> Chunks:
    """Convert `chunks` from `encoding` to UTF-8."""
    return (text.encode() for text in codecs.iterdecode(chunks, encoding))


def transcode_detected(chunks: Chunks, context: ReadContext) -> Chunks:
    """Convert `chunks` to UTF-8. Detection waits for the first line that is not ASCII, however late it comes."""
    for chunk in chunks:
        if chunk.isascii():
            yield chunk
            continue
        sample = chunk + next(chunks, b"")
        encoding = _detect_code_page(sample, context.path)
        if encoding:
            context.notices[f"files read as {encoding} (pass --encoding if characters are wrong)"] += 1
            yield from transcode_chunks(chain([sample], chunks), encoding)
        else:
            yield from chain([sample], chunks)


def _detect_code_page(sample: bytes, path: str) -> str | None:
    """Return the code page of `sample`, or None for UTF-8."""
    first_line = next(filterfalse(bytes.isascii, BytesIO(sample.replace(b"\r", b"\n"))))
    if "\ufffd" not in first_line.decode(errors="replace") or b"\xef\xbf\xbd" in first_line:
        return None
    lines = list(filterfalse(bytes.isascii, sample.splitlines(keepends=True)))
    import charset_normalizer  # slow to import

    matches = list(charset_normalizer.from_bytes(b"".join(lines[:-1] or lines), cp_isolation=_CODE_PAGES))
    if not matches:
        raise TurnstreamError(f"cannot detect the encoding of {path}; pass --encoding, or save it as UTF-8")
    # A few accented letters fit several code pages equally well, and the library then prefers the lowest number.
    tied_names = [name for match in matches if match.chaos <= matches[0].chaos for name in match.could_be_from_charset]
    return _DEFAULT_CODE_PAGE if _DEFAULT_CODE_PAGE in tied_names else matches[0].encoding
