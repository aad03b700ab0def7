"""`sampan export`: a click model as a Paddle model, and its rows as Parquet."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sampan.cli.log_options import TableMemory
from sampan.cli.progress import progress, say
from sampan.ranking.job.values import size


def export(
    model: Annotated[Path, Argument(metavar="DIR", help="A click model's folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    version: Annotated[
        str | None, Option(metavar="V", help="Export this version, as a server at it has it.")
    ] = None,
    table_memory: TableMemory = None,
) -> None:
    """Write a click model's network for Paddle, its rows as Parquet, and how to feed them."""
    from sampan.ranking.folder import load_model
    from sampan.ranking.shipping.folder import LISTING, require_replaceable, write_export

    require_replaceable(out)
    loaded, schema = load_model(model, size(table_memory), version)
    with progress("exporting", "rows", len(loaded.table)) as advance:
        write_export(out, loaded, schema, advance)
    say(f"wrote {out}: the network and {len(loaded.table):,} rows, which {LISTING} describes")
