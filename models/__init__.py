"""Code shared by serving and training, from input records to labels.

Each sub-package imports only those listed before it: `io`, `records`, `mapping`, `transcripts`, `features`,
`networks`, `bundles`, `inference`.
"""

import os

# ONNX Runtime reads this variable on first import. Without it, it sends usage telemetry to its vendor.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
