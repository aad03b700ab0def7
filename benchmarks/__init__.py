"""sampan against the tools that people use today. Run `python -m benchmarks --help`."""

import os
from pathlib import Path

THREADS = 2
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_BASE = "google-bert/bert-base-uncased"
BUILD = Path(__file__).parent.parent / "build" / "benchmarks"

# Libraries read these as they load, so they are set before any is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)  # They would tie a peer's BLAS to kernels for an older CPU.
os.environ.update(
    OMP_NUM_THREADS=str(THREADS),
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    TRANSFORMERS_VERBOSITY="error",
)
