"""`sampan run`, and what `inspect` shows of the same: Paddle's model files."""

from __future__ import annotations

import time
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from sampan.cli.listing import show
from sampan.cli.options import DeviceName, Threads
from sampan.cli.output import check_output
from sampan.cli.profiles import Profile, show_profile
from sampan.core.errors import DataError, SampanError
from sampan.core.mode import Timing, changed, no_grad
from sampan.core.precision import Precision

if TYPE_CHECKING:
    from sampan.core.tensor import Tensor
    from sampan.formats.program import Variable
    from sampan.jit.runner import Runner

_Model = Annotated[
    Path,
    Argument(metavar="MODEL", help="A folder, a prefix, either file, or a .tar or .tar.gz."),
]
FEED_HELP = (
    "A .npz with an array for each input, and lod:NAME for a ragged one's offsets; or a .npy."
)


def show_paddle_model(model: Path, source: Path | None) -> None:
    """Its inputs, outputs, parameters and plan, and any operators we lack."""
    from sampan.cli.feeds import example_feeds, read_feed
    from sampan.formats.interpreter import unsupported
    from sampan.formats.reading import read_model
    from sampan.jit.runner import Runner

    loaded = read_model(model)
    program, weights = loaded.program, loaded.weights
    show("Inputs", [_row(name, program.variables[name]) for name in program.inputs])
    show("Outputs", [_row(name, program.variables.get(x)) for name, x in program.outputs.items()])
    count, size = sum(x.size for x in weights.values()), sum(x.nbytes for x in weights.values())
    rows = [(name, f"{x.dtype}{list(x.shape)}") for name, x in weights.items()]
    show(f"Parameters: {count:,} numbers in {len(rows):,} tensors, {size / 1e6:,.2f} MB", rows)
    if lacking := unsupported(program):
        show("Unsupported operators", [(name, f"x {uses}") for name, uses in lacking.items()])
        raise Exit(1)
    print("Unsupported operators: none\n")

    if not source and any(x.type.endswith("while") for x in program.block.walk()):
        return print("Plan: give a feed with --input. On a made-up one, its loop may never end.")
    runner, failure = Runner(loaded), None
    for feed in [read_feed(source, runner)] if source else example_feeds(program):
        try:
            steps = _profile(runner, feed, repeats=1)
        except SampanError as error:
            failure = failure or error
            continue
        operators = sum(1 for _ in program.block.walk())
        rows = [(str(number), step.name) for number, step in enumerate(steps, 1)]
        return show(f"Plan: {operators:,} operators in {len(steps):,} steps", rows)
    assert failure
    raise failure if source else type(failure)(f"{failure} For the plan, give a feed with --input.")


def run(
    model: _Model,
    source: Annotated[Path, Option("--input", help=FEED_HELP)],
    out: Annotated[Path, Option(help="The .npz file to write, with an array for each output.")],
    profile: Profile = False,
    threads: Threads = None,
    device: DeviceName = None,
    precision: Annotated[
        Precision, Option(help="Of the products by weights.", case_sensitive=False)
    ] = Precision.FLOAT32,
) -> None:
    """Run a Paddle model once, on arrays from a file."""
    from sampan.cli.feeds import read_feed, write_results
    from sampan.formats.reading import read_model
    from sampan.jit.runner import Runner
    from sampan.runtime.threads import limit

    check_output(out, source)
    if out.suffix != ".npz":  # Which also keeps it from replacing one of the model's files.
        raise DataError(f"{out}: the results are written as a .npz. Give --out that ending.")
    runner = Runner(read_model(model))
    feed, outputs = read_feed(source, runner), runner.program.outputs
    with limit(threads), no_grad(), changed("precision", precision):
        start = time.perf_counter()
        values = runner(feed)
        seconds = time.perf_counter() - start
        write_results(out, outputs, values)
        rows = [(name, str(values[x].spec)) for name, x in outputs.items()]
        show(f"Wrote {out}, in {seconds:.2f} s with compiling", rows)
        if profile:
            show_profile(_profile(runner, feed, repeats=5))


def _profile(runner: Runner, feed: dict[str, Tensor], repeats: int) -> list[Timing]:
    """The steps of the quickest of some runs."""
    runs: list[dict[Hashable, Timing]] = [{} for _ in range(repeats)]
    with no_grad():
        runner(feed)  # Making the plan runs steps that are not the model's.
        for timings in runs:
            with changed("timings", timings):
                runner(feed)
    return min(([*x.values()] for x in runs), key=lambda steps: sum(x.seconds for x in steps))


def _row(name: str, variable: Variable | None) -> tuple[str, ...]:
    if variable is None or variable.dtype is None:
        return name, ""
    shape = "" if variable.shape is None else list(variable.shape)
    return name, f"{variable.dtype}{shape}" + (", ragged" if variable.lod_level else "")
