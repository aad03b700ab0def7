"""An export's folder: the network for Paddle, the rows, and last their listing."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from pydantic import ValidationError

from sampan.core.errors import DataError, StorageError
from sampan.core.system import atomic_write
from sampan.formats.program import Model
from sampan.formats.program_desc import serialise_program
from sampan.formats.tensor_stream import write_tensor
from sampan.ranking.export import served_model
from sampan.ranking.logs.schema import Schema
from sampan.ranking.model import Ranker
from sampan.ranking.records import Column, Records
from sampan.ranking.shipping.listing import Files, Listing, dense_columns, input_names, key_columns
from sampan.ranking.shipping.rows import fields_of, write_rows
from sampan.tables import Format

LISTING, PROGRAM, WEIGHTS, ROWS = "export.json", "model.pdmodel", "model.pdiparams", "rows.parquet"
OUTPUT = "probability"


def require_replaceable(folder: Path) -> None:
    """Only an earlier export's files are ever replaced, and only as it wrote them."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir():
        raise DataError(f"{existing}: this is a file, but an export is a folder. Change --out.")
    own: dict[str, str] = {}
    if (listing := folder / LISTING).is_file():
        with suppress(ValidationError):
            own = Files.model_validate_json(listing.read_bytes()).files
            own[LISTING] = _checksum_at(listing)
    for path in (folder / name for name in (LISTING, PROGRAM, WEIGHTS, ROWS)):
        is_own = path.is_file() and path.name in own and own[path.name] == _checksum_at(path)
        if path.is_symlink() or (path.exists() and not is_own):
            raise DataError(
                f"{path}: this is not as an earlier export left it, and would be lost. Move it "
                "away, or change --out."
            )


def write_export(
    folder: Path, model: Ranker, schema: Schema, on_rows: Callable[[int], None]
) -> None:
    """No file is replaced until all are written whole."""
    require_replaceable(folder)
    network = _network(folder, model, schema)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as pending:  # The first to be opened is the last to appear.
            listed = pending.enter_context(atomic_write(folder / LISTING))
            names = PROGRAM, WEIGHTS, ROWS
            files = {name: pending.enter_context(atomic_write(folder / name)) for name in names}
            files[PROGRAM].write(serialise_program(network.program))
            for name in network.program.parameters:
                write_tensor(files[WEIGHTS], network.weights[name])
            write_rows(files[ROWS], model.table, schema.slots, on_rows)
            listing = Listing(
                format="sampan-export",
                version=1,
                files={name: _checksum(file) for name, file in files.items()},
                log="table" if schema.format == Format.AUTO else schema.format,
                labels=schema.labels,
                inputs=network.program.inputs,
                output=OUTPUT,
                row=fields_of(model.table.layout),
                keys=key_columns(schema),
                dense=dense_columns(schema),
            )
            listed.write(f"{listing.model_dump_json(indent=2)}\n".encode())
            listed.flush()
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(
            f"{folder}: the export failed ({error.strerror or error}). Make room there, or change "
            "--out."
        ) from None


def _network(folder: Path, model: Ranker, schema: Schema) -> Model:
    _, dense, labels = schema.sizes
    widths = {"dense": dense, "label": labels}
    form = Records(
        0,
        tuple(schema.slots),
        np.zeros(0, np.uint64),
        Column(np.zeros(0, np.int32), np.zeros(1, np.int64)),
        {name: Column(np.zeros((0, width), np.float32)) for name, width in widths.items()},
        np.zeros(0, np.float32) if any(column.scales for column in schema.keyed) else None,
    )
    fed = input_names(schema) | ({"dense": "dense"} if dense else {})
    return served_model(folder, model.network, form, model.table.layout, fed, [OUTPUT], [OUTPUT])


def _checksum(file: BinaryIO) -> str:
    file.seek(0)
    return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()


def _checksum_at(path: Path) -> str:
    with path.open("rb") as file:
        return _checksum(file)
