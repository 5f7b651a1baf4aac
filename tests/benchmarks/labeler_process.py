"""Print the CPU microseconds that `Labeler` takes for each record on standard input.

It uses only the documented interface, so it also runs with an earlier release on `PYTHONPATH`.
Usage: python labeler_process.py MODEL CALL_SIZE list|pandas|polars < RECORDS.json
"""

import sys
import time
from importlib import import_module

import orjson

from stream_app import Labeler

model, call_size_text, container = sys.argv[1:]
call_size = int(call_size_text)
records = orjson.loads(sys.stdin.buffer.read())
calls = [records[start : start + call_size] for start in range(0, len(records), call_size)]
if call_size == 1:
    calls = records
elif container != "list":
    calls = [import_module(container).DataFrame([{"end": False} | record for record in call]) for call in calls]
labeler = Labeler(model)
start_time = time.process_time()
for call in calls:
    labeler.label(call)
print((time.process_time() - start_time) / len(records) * 1e6)
