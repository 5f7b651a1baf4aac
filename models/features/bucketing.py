"""Grouping of token rows by length into padded arrays."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from models.features.tokenization import MAX_TOKENS, TOKEN_ID_BYTES

# Multiples of 4: without masked loads, a vectorized sum would add the remainder of a row in another order.
_BUCKET_WIDTHS = (4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 192, MAX_TOKENS)
_WIDTH_BY_BYTE_COUNT = {
    length * TOKEN_ID_BYTES: next(width for width in _BUCKET_WIDTHS if width >= length)
    for length in range(MAX_TOKENS + 1)
}
_TOKEN_ID_DTYPE = np.dtype("<i4")


class Bucket(msgspec.Struct, gc=False):
    """Rows of similar length, padded to the same width."""

    row_indices: list[int]  # ascending
    token_ids: np.ndarray  # int32 [rows, width]


def bucket_by_length(rows: Sequence[bytes], max_tokens: int, max_added_padding: int = 0) -> list[Bucket]:
    """Group `rows` into buckets of at most `max_tokens` padded tokens, or of one row if it is wider than that.

    The rows of one width join the next wider group if that adds at most `max_added_padding` tokens. With 0, a row's
    padded width depends only on its own length, so other rows cannot change the order of any floating-point sum.
    """
    indices_by_width = defaultdict(list)
    for index, row in enumerate(rows):
        indices_by_width[_WIDTH_BY_BYTE_COUNT[len(row)]].append(index)
    buckets = []
    for width, indices in _merge_groups(indices_by_width, max_added_padding).items():
        max_rows = max(1, max_tokens // width)
        row_bytes = width * TOKEN_ID_BYTES
        for start in range(0, len(indices), max_rows):
            row_indices = indices[start : start + max_rows]
            padded = b"".join([rows[index].ljust(row_bytes, b"\0") for index in row_indices])
            buckets.append(Bucket(row_indices, np.ndarray((len(row_indices), width), _TOKEN_ID_DTYPE, padded)))
    return buckets


def _merge_groups(indices_by_width: dict[int, list[int]], max_added_padding: int) -> dict[int, list[int]]:
    if len(indices_by_width) <= 1 or not max_added_padding:
        return indices_by_width
    group_width, *other_widths = sorted(indices_by_width, reverse=True)
    for width in other_widths:
        if len(indices_by_width[width]) * (group_width - width) <= max_added_padding:
            indices_by_width[group_width] = sorted(indices_by_width[group_width] + indices_by_width.pop(width))
        else:
            group_width = width
    return indices_by_width
