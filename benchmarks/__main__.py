"""Runs the benchmarks, each in a fresh process so that none inherits another's threads or heap."""

import argparse
import subprocess
import sys

from benchmarks.paired import hardware

ENCODER_PARTS = ("encoders", "exports", "startup", "memory")
CLICK_PARTS = (
    "clicks",
    "raw_text",
    "keys",
    "slot_pooling",
    "slot_text",
    "passes",
    "scaling",
    "collectives",
)
TABLE_PARTS = ("table", "capped", "stores")
TEXT_PARTS = (*ENCODER_PARTS, "texts", "elsewhere", "tasks", "answers")
OTHER_PARTS = ("serving", "serving_memory", "models", "ops", "eager")
PARTS = ("limits", "kernels", *TEXT_PARTS, *CLICK_PARTS, *TABLE_PARTS, *OTHER_PARTS)
DEVICE_PARTS = ("opencl", "gpu")  # Run only when named, since each needs its device.


def run(part: str, model: str | None) -> bool:
    option = f"model={model!r}" if model and part in ENCODER_PARTS else ""
    code = f"from benchmarks.{part} import main; main({option})"
    return subprocess.run([sys.executable, "-u", "-c", code], check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = ", ".join(PARTS + DEVICE_PARTS)
    parser.add_argument("parts", nargs="*", help=f"any of {known}; the CPU's by default")
    parser.add_argument("--model", help="a BERT's Hugging Face name or folder, in place of MiniLM")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS + DEVICE_PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {known}")

    if arguments.model and set(ENCODER_PARTS).isdisjoint(arguments.parts or PARTS):
        parser.error(f"--model is for {', '.join(ENCODER_PARTS)}")

    print(hardware(), flush=True)
    failed = [part for part in arguments.parts or PARTS if not run(part, arguments.model)]
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
