"""Writing a model as `.pdmodel` and `.pdiparams`, which Paddle 2 and 3 both read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sampan.core.errors import DataError, ModelError, UnsupportedError
from sampan.core.system import atomic_write
from sampan.formats.finding import is_pir
from sampan.formats.pickles import write_pickle
from sampan.formats.program import Model, Program
from sampan.formats.program_desc import serialise_program
from sampan.formats.reading import PathName
from sampan.formats.sources import Source
from sampan.formats.tensor_stream import write_tensor


def write_model(model: Model, prefix: PathName, keys: Mapping[str, str] | None = None) -> None:
    """Neither file is replaced until both are written whole. `keys` go in `.pdiparams.info`."""
    if not model.program.block.declared:
        raise UnsupportedError(
            f"{model.path}: a PIR program cannot be written again as it is. Copy its files."
        )
    if os.fspath(prefix)[-1:] in ("", "/", os.sep):  # The files would be hidden ones.
        raise DataError(f"{prefix}: this names no prefix for the files. Give one: FOLDER/model.")
    program, weights = Path(f"{prefix}.pdmodel"), Path(f"{prefix}.pdiparams")
    try:
        program.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(program) as first, atomic_write(weights) as second:
            first.write(serialise_program(model.program))
            first.flush()
            for name in model.program.parameters:
                write_tensor(second, model.weights[name])
        # These describe the weights that were just replaced, and a reader would prefer the JSON.
        (notes := Path(f"{weights}.info")).unlink(missing_ok=True)
        if (older := Path(f"{prefix}.json")).is_file() and is_pir(Source().start(older)):
            older.unlink()
        if keys:
            with atomic_write(notes) as file:
                write_pickle(_notes(model.program, keys), file, 2)
    except OSError as error:
        raise ModelError(f"{program}: cannot be written: {error.strerror}.") from None


def _notes(program: Program, keys: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    notes: dict[str, dict[str, Any]] = {}
    for name in program.parameters:
        trainable = program.variables[name].trainable
        notes[name] = {"stop_gradient": not trainable, "trainable": trainable}
        if name in keys:
            notes[name]["structured_name"] = keys[name]
    return notes
