"""Writing a model as `.pdmodel` and `.pdiparams`, which Paddle 2 and 3 both read."""

import os
from pathlib import Path

from sampan.core.errors import DataError, ModelError, UnsupportedError
from sampan.core.system import atomic_write
from sampan.formats.finding import is_pir
from sampan.formats.program import Model
from sampan.formats.program_desc import serialise_program
from sampan.formats.reading import PathName
from sampan.formats.sources import Source
from sampan.formats.tensor_stream import write_tensor


def write_model(model: Model, prefix: PathName) -> None:
    """Neither file is replaced until both are written whole."""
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
        Path(f"{weights}.info").unlink(missing_ok=True)
        if (older := Path(f"{prefix}.json")).is_file() and is_pir(Source().start(older)):
            older.unlink()
    except OSError as error:
        raise ModelError(f"{program}: cannot be written: {error.strerror}.") from None
