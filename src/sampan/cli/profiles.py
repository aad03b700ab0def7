"""`--profile`: the time of each step of the plans that a command runs."""

from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from sampan.cli.listing import show
from sampan.core.mode import Timing, changed
from sampan.distributed.launchers import launch

Profile = Annotated[bool, Option("--profile", help="Show the time of each step of the plan.")]


@contextmanager
def profiled(is_wanted: bool) -> Iterator[None]:
    """Of several workers, the first shows its own."""
    timings: dict[Hashable, Timing] = {}
    with changed("timings", timings if is_wanted else None):
        yield
    if is_wanted and not launch().rank:
        show_profile(timings.values())


def show_profile(steps: Collection[Timing]) -> None:
    total = sum(step.seconds for step in steps)
    rows = [
        (
            str(number),
            f"{seconds * 1e3:10.3f} ms",
            f"{seconds / total:6.1%}",
            f"{calls:7,} x {seconds / calls * 1e3:.3f} ms",
            name,
        )
        for number, (name, calls, seconds) in enumerate(steps, 1)
    ]
    show(f"Profile: {total * 1e3:.3f} ms in {len(steps):,} steps", rows)
