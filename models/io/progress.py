"""Progress bars. Importing this module configures every `tqdm` of the process."""

import threading
from typing import Never

from tqdm import tqdm

# The default lock starts multiprocessing's resource tracker, a process that imports from the working directory.
tqdm.set_lock(threading.RLock())


def create_byte_bar(total_bytes: int) -> tqdm[Never]:
    """Create a bar that appears after one second. A `total_bytes` of 0 means that the size is unknown."""
    return tqdm(total=total_bytes or None, unit="B", unit_scale=True, delay=1)
