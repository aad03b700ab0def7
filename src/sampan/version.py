"""The release of Paddle whose API this is, and the libraries that it was built without."""

from sampan.core.paths import PADDLE_VERSION
from sampan.core.public import publish

__all__ = ["cuda", "cudnn", "full_version", "major", "minor", "patch", "rc", "show"]

full_version = PADDLE_VERSION
major, minor, patch = full_version.split(".")
rc = "0"


def cuda() -> str:
    return "False"  # Paddle's own answer for a CPU build, which programs compare against.


cudnn = cuda


def show() -> None:
    print(f"full_version: {full_version}\nmajor: {major}\nminor: {minor}\npatch: {patch}\nrc: {rc}")


publish(globals())
