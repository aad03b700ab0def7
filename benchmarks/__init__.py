"""sampan against the tools that people use today. Run `python -m benchmarks --help`."""

import os
import sys
from pathlib import Path

THREADS = 2
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_BASE = "google-bert/bert-base-uncased"
TASK_MODELS = {
    "classify": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "tag": "dslim/bert-base-NER",
    "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "answer": "distilbert/distilbert-base-cased-distilled-squad",
}
BUILD = Path(__file__).parent.parent / "build" / "benchmarks"

# Libraries read these as they load, so they are set before any is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)  # They would tie a peer's BLAS to kernels for an older CPU.
os.environ.update(
    OMP_NUM_THREADS=str(THREADS),
    HF_HUB_DISABLE_TELEMETRY="1",
    OTEL_SDK_DISABLED="true",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    TRANSFORMERS_VERBOSITY="error",
)


def real_data(name: str) -> Path:
    data = os.environ.get("SAMPAN_TEST_DATA")
    if not data or not (folder := Path(data, "data", name)).is_dir():
        sys.exit(f"set SAMPAN_TEST_DATA to a folder that has data/{name}")
    return folder
