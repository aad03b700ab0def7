"""The entry point: gathers the commands, and turns errors into one message and an exit status."""

import logging
import sys

import typer

from sampan.cli import (
    clicks,
    doctor,
    embed,
    evaluate,
    export,
    inspect,
    merge,
    models,
    ops,
    predict,
    report,
    serve,
)
from sampan.core.errors import SampanError
from sampan.distributed.launchers import launch
from sampan.distributed.world import alone, current, start

# Under a launcher the workers share these. Any other command runs on the first worker alone.
SHARED_COMMANDS = ("train", "predict", "embed", "evaluate")
# Each worker would log the same of the columns and of an encoder.
LOGGERS_OF_THE_FIRST = ("sampan.ranking.logs.guessing", "sampan.text")

app = typer.Typer(
    help="Train click models, and run BERT or ERNIE encoders and Paddle's models, fast.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    embed.embed,
    clicks.train,
    predict.predict,
    serve.serve,
    evaluate.evaluate,
    report.report,
    export.export,
    merge.merge,
    inspect.inspect,
    models.run,
    ops.ops,
    doctor.doctor,
):
    app.command()(command)


def main() -> None:
    try:
        if launch().size == 1:
            app()
        elif sys.argv[1:2] and sys.argv[1] in SHARED_COMMANDS and "--help" not in sys.argv:
            if start().rank:
                for name in LOGGERS_OF_THE_FIRST:
                    logging.getLogger(name).setLevel(logging.ERROR)
            # Typer would print a usage error on every worker, and leave the others running.
            if status := app(standalone_mode=False):
                current().fail(SystemExit(status), f"stopped, with status {status}", status)
        elif launch().rank == 0:
            with alone():
                app()
    except (SampanError, MemoryError, OSError, typer.TyperException) as error:
        current().fail(error, f"error: {_cause(error)}", getattr(error, "exit_code", 1))


def _cause(error: Exception) -> str:
    match error:
        case SampanError():
            return str(error)
        case MemoryError():
            return f"out of memory ({error}). Choose a smaller model, or free some memory."
        case OSError():
            place = f"{error.filename}: " if error.filename else ""
            return f"{place}{error.strerror or error}. Check the path, its rights and the disk."
    return str(error.format_message() if hasattr(error, "format_message") else error)
