"""Extractive answers. transformers 5 has no pipeline for them, so `make bench` installs 4 too."""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(sys.prefix, "transformers-4")))
    from benchmarks import tasks

    tasks.main(["answer"])
