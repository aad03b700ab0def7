"""`sampan report`: a training run as one HTML page."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sampan.cli.log_options import Encoding, FileFormat, SkipBadLines, TableMemory
from sampan.cli.options import DeviceName, Threads
from sampan.cli.output import check_output
from sampan.cli.progress import say
from sampan.core.errors import DataError
from sampan.core.system import atomic_write
from sampan.ranking.job.values import size
from sampan.runtime.threads import limit
from sampan.tables import Format, Reading, expand
from sampan.tables.reading import AS_FOUND

FILES_HELP = "Labelled logs to measure the slots' importance on. By default, the run's own."


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `train` wrote.")],
    files: Annotated[list[str] | None, Argument(metavar="[FILE]...", help=FILES_HELP)] = None,
    out: Annotated[
        Path | None, Option(help="The page to write.", show_default="DIR/report.html")
    ] = None,
    format: FileFormat = Format.AUTO,
    encoding: Encoding = Reading.encoding,
    skip_bad_lines: SkipBadLines = Reading.skip_bad_lines,
    table_memory: TableMemory = None,
    threads: Threads = None,
    device: DeviceName = None,
) -> None:
    """Write one HTML page on a run: loss, AUC, calibration, ROC, the table, slots and time."""
    from sampan.ranking.folder import model_files, read_model_manifest
    from sampan.ranking.report.findings import gather
    from sampan.ranking.report.page import page

    reading, paths = Reading(format, encoding, skip_bad_lines), expand(files or ())
    if reading != AS_FOUND and not paths:
        raise DataError("--format, --encoding and --skip-bad-lines are for FILE. Give one.")
    read_model_manifest(folder)
    check_output(out := out or folder / "report.html", *paths, *model_files(folder))
    with limit(threads):
        text = page(gather(folder, paths, reading, size(table_memory)))
    with atomic_write(out) as file:
        file.write(text.encode(errors="replace"))
    say(f"wrote {out}")
