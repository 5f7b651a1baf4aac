"""The recipe of `starter`. Input: public corpora and the files in `data`. Output: the bundle and its scores."""

from pathlib import Path

DATA_DIRECTORY = Path(__file__).parent / "data"
