"""`sampan train`: click models on raw logs."""

import inspect
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sampan.cli.config import config_from, parameters
from sampan.cli.profiles import profiled
from sampan.cli.progress import progress, say
from sampan.core.device import current_device, device_named, require_precision
from sampan.core.errors import NonFiniteError
from sampan.core.mode import changed
from sampan.core.precision import Precision
from sampan.tables import Location

ConfigFile = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of any of these options. Flags win.")
]


def train(config: ConfigFile = None, **flags: Any) -> None:
    """Train a click model on raw logs: some files, or a folder for each day and pass."""
    started, job = time.perf_counter(), config_from(config, flags)

    from sampan.device.report import describe, device_info
    from sampan.distributed.world import start
    from sampan.ranking.claims import claim
    from sampan.ranking.job.days import Days
    from sampan.ranking.job.epochs import Epochs
    from sampan.ranking.workers.agreement import total
    from sampan.runtime.threads import limit

    start()
    run, logs = job.run, job.schedule.logs
    device = current_device() if run.device is None else device_named(run.device, "--device")
    require_precision(Precision(run.precision), device)
    resume = run.resume or job.schedule.resume_from is not None
    with (
        changed("device", device),
        limit(run.threads),
        claim(run.folder, overwrite=run.overwrite, resume=resume),
        overflow([logs] if logs else run.files),
        profiled(run.profile),
    ):
        if logs:
            model, which = Days(job, say).train()
        else:
            model, which = Epochs(job, say).train(lambda n, x: progress(f"epoch {n}", "rows", x))
        say(describe(device_info()))
    name, seconds = model.settings.network or model.settings.model, time.perf_counter() - started
    say(f"wrote {run.out}: {name} of {which}, {total(len(model.table)):,} keys, in {seconds:.1f} s")


_own = inspect.signature(train).parameters["config"]
train.__signature__ = inspect.Signature([_own, *parameters()])  # type: ignore[attr-defined]


@contextmanager
def overflow(files: Sequence[Location]) -> Iterator[None]:
    """The library's message knows neither the files nor the options."""
    try:
        yield
    except NonFiniteError as error:
        raise NonFiniteError(
            f"{', '.join(map(str, files))}: {error} The options are --learning-rate and "
            "--sparse-learning-rate, and huge dense columns belong in --counts."
        ) from None
