"""Reading a Paddle model, in any of its formats. Nothing in its files is ever run."""

import math
import os
from io import BytesIO
from pathlib import Path

from sampan.core.dtype import HostArray
from sampan.core.errors import ModelError
from sampan.formats import finding
from sampan.formats.limits import MAX_ELEMENTS, MAX_PROGRAM_BYTES, MAX_RANK
from sampan.formats.pir import parse_pir
from sampan.formats.program import DENSE_TENSOR, Model, Program, Variable
from sampan.formats.program_desc import parse_program_desc
from sampan.formats.sources import Source, is_archive, open_archive, refuse_stand_in
from sampan.formats.tensor_stream import read_tensors

PathName = str | os.PathLike[str]


def read_model(path: PathName, weights: PathName | None = None) -> Model:
    """The model in a folder or a tar archive, at a prefix, or that either of its files names.

    `weights` is the file of parameters, or a folder of them, if they are not beside the program.
    """
    path, disk = Path(path), Source()
    given = None if weights is None else Path(weights)
    try:
        if disk.has(path) and is_archive(path, disk.start(path)):
            with open_archive(path) as archive:
                return _read(archive, finding.only_program(archive, archive.members, path), given)
        program, named = finding.find_program(disk, path)
        return _read(disk, program, given or named)
    except OSError as error:
        raise ModelError(f"{error.filename or path}: cannot be read: {error.strerror}.") from None


def read_named_model(path: PathName, program: str | None, weights: str | None) -> Model:
    """As `read_model`, with the names that Paddle's loaders take for files within a folder."""
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    place = folder / program if program else Path(path)
    if not weights:
        return read_model(place)
    with_suffix = folder / f"{weights}.pdiparams"
    return read_model(place, with_suffix if with_suffix.is_file() else folder / weights)


def read_model_bytes(program: bytes, weights: bytes) -> Model:
    """The model whose two files have these contents."""
    path = Path("the program buffer")
    parsed = _parse(bytes(program), path)
    stream, size = BytesIO(weights), len(weights)
    tensors = read_tensors(stream, size, Path("the weights buffer"), _parameters(parsed))
    return Model(parsed, tensors, path)


def _read(source: Source, path: Path, weights: Path | None) -> Model:
    if (size := source.size(path)) > MAX_PROGRAM_BYTES:
        raise ModelError(
            f"{path}: {size:,} bytes is over a program's limit of {MAX_PROGRAM_BYTES:,}. If these "
            "are the weights, name the program."
        )
    with source.open(path) as stream:
        program = _parse(stream.read(), path)
    if weights:
        source = Source()
    else:
        weights = finding.find_weights(source, path, program.parameters)
    if weights and not weights.is_dir():
        files = {weights: _parameters(program)}
    else:
        folder = weights or path.parent
        files = {finding.parameter_file(path, folder, x.name): [x] for x in _parameters(program)}
    return Model(program, _read_weights(source, files, path), path)


def _read_weights(
    source: Source, files: dict[Path, list[Variable]], program: Path
) -> dict[str, HostArray]:
    for path, variables in files.items():
        if variables and not source.has(path):
            raise ModelError(
                f"{path}: there is no such file, but {program.name} needs the tensor "
                f"{variables[0].name} from it. Put the model's weights there."
            )
    tensors: dict[str, HostArray] = {}
    for path in sorted(filter(source.has, files), key=source.position):
        refuse_stand_in(path, source.start(path))
        with source.open(path) as stream:
            tensors |= read_tensors(stream, source.size(path), path, files[path])
    return tensors


def _parameters(program: Program) -> list[Variable]:
    return [program.variables[name] for name in program.parameters]


def _parse(content: bytes, path: Path) -> Program:
    refuse_stand_in(path, content)
    if content[:1] == b"\x80":
        raise ModelError(
            f"{path}: this is a checkpoint, not a program. Open it with sampan.load, or export "
            "the model with jit.save."
        )
    parse = parse_pir if finding.is_json(content[:512]) else parse_program_desc
    program = parse(content, path)
    if not program.outputs:
        raise ModelError(
            f"{path}: the program has no outputs. Export it for inference, with jit.save or "
            "static.save_inference_model."
        )
    for name in (*program.inputs, *program.parameters):
        variable = program.variables[name]
        shape = variable.shape or ()
        if variable.kind != DENSE_TENSOR:
            raise ModelError(f"{path}: {name} is not a dense tensor, the only kind that is read.")
        if len(shape) > MAX_RANK or abs(math.prod(filter(None, shape))) > MAX_ELEMENTS:
            raise ModelError(
                f"{path}: the tensor {name} claims the impossible shape {list(shape)}. The program "
                "is damaged; export it again."
            )
    return program
