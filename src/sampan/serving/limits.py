"""What a server takes at most, and the refusal of anything else."""

from dataclasses import dataclass

MAX_NESTING = 8
HEADER_BYTES = 64 << 10
BODY_SECONDS = 30.0
# For tagging and answering, which read the whole of each text.
UNCUT_CHARACTERS, CHARACTERS_AS_A_TEXT = 200_000, 64


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 2 << 20
    batch: int = 2048  # Texts or rows in a request.
    queue: int = 512  # Requests that have come and are not yet answered.

    # A queue full of the largest requests would take gigabytes, so their sum is bounded too.
    @property
    def held_bytes(self) -> int:
        return max(32 << 20, 2 * self.body_bytes)

    @property
    def held_items(self) -> int:
        return max(1 << 15, 2 * self.batch)

    def require_batch(self, count: int, what: str) -> None:
        if count > self.batch:
            raise Refusal(
                413,
                f"The request has {count:,} {what}, but the limit is {self.batch:,}. Send fewer at "
                "a time, or raise --max-batch.",
            )


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def overloaded(cause: str) -> Refusal:
    return Refusal(429, f"The queue is full: {cause}. Try again in a moment.")
