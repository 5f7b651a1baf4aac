import numpy as np

from training.data.batching import merge_buckets


def test_merged_buckets_keep_their_rows_in_order_within_the_token_limit():
    buckets = [np.full(shape, index + 1) for index, shape in enumerate([(10, 4), (5, 8), (1, 256), (20, 4), (2, 12)])]
    merged = merge_buckets(buckets, max_tokens=300)
    assert [bucket.shape for bucket in merged] == [(15, 8), (1, 256), (22, 12)]
    rows = [row[row > 0].tolist() for bucket in merged for row in bucket]
    assert rows == [row.tolist() for bucket in buckets for row in bucket]
