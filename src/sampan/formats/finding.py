"""From what a user names to a model's program and weights."""

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from sampan.core.errors import ModelError, suggest
from sampan.formats.limits import MAX_FOLDER_DEPTH
from sampan.formats.sources import Source

_PROGRAM_SUFFIXES = (".json", ".pdmodel")  # Paddle 3 prefers the first, too.
# A first block, whose index is 0 and whose parent is -1.
_PROGRAM_DESC = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10\xff")
_TENSOR = bytes(16)  # Two versions of 0 around an empty list of row offsets.


def is_pir(start: bytes) -> bool:
    return b'"base_code"' in start


def is_json(start: bytes) -> bool:
    is_object = start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    return is_pir(start) or (is_object and not _PROGRAM_DESC.match(start))


def find_program(source: Source, path: Path) -> tuple[Path, Path | None]:
    """The program of a folder, a prefix or either file; and `path` again if it is the weights."""
    is_weights = path.suffix == ".pdiparams"
    if source.has(path) and not is_weights:
        if source.start(path).startswith(_TENSOR):
            return only_program(source, source.files(path.parent), path.parent), path
        return path, None
    prefix = path.with_suffix("") if is_weights or path.suffix in _PROGRAM_SUFFIXES else path
    beside = [x for suffix in _PROGRAM_SUFFIXES if source.has(x := Path(f"{prefix}{suffix}"))]
    if beside:
        return next((x for x in beside if _is_program(source, x)), beside[0]), None
    if path.is_dir():
        return only_program(source, _nearest_programs(source, path), path), None
    near = source.files(path.parent) if path.parent.is_dir() else []
    raise ModelError(
        f"{path}: no model is here. There is no such folder, {prefix.name}.pdmodel or "
        f"{prefix.name}.json.{suggest(path.name, (x.name for x in near), 0.6)}"
    )


def find_methods(prefix: Path) -> dict[str, Path]:
    """The programs that `jit.save` wrote for a layer's methods other than `forward`."""
    files = sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}.*.*"), reverse=True)
    named = ((x.stem.removeprefix(f"{prefix.name}."), x) for x in files)
    return {
        name: x
        for name, x in named
        if name.isidentifier() and x.suffix in _PROGRAM_SUFFIXES and _is_program(Source(), x)
    }


def _nearest_programs(source: Source, folder: Path) -> list[Path]:
    """Those in the folder, or else in its folders, where an unpacked archive leaves them."""
    folders = [folder]
    for _ in range(MAX_FOLDER_DEPTH + 1):
        files = (x for each in folders for x in source.files(each))
        if found := [x for x in files if _is_program(source, x)]:
            return found
        folders = [x for each in folders for x in source.folders(each)]
    return []


def only_program(source: Source, files: Iterable[Path], place: Path) -> Path:
    """The one program among `files`. Both formats at one prefix are one model."""
    found = sorted(x for x in files if _is_program(source, x))
    found = [x for x in found if x.suffix != ".pdmodel" or x.with_suffix(".json") not in found]
    if not found:
        raise ModelError(
            f"{place}: no Paddle program (.pdmodel, .json or __model__) is here. A model that "
            "was saved as .pdparams alone must first be exported with jit.save."
        )
    if len(found) > 1:
        listed = ", ".join(str(x.relative_to(place)) for x in found)
        unpack = "Name" if place.is_dir() else "Unpack it and name"
        raise ModelError(f"{place}: there are {len(found)} models here: {listed}. {unpack} one.")
    return found[0]


def _is_program(source: Source, path: Path) -> bool:
    # These count even if they do not look like one, so that the error says they are damaged.
    if path.suffix == ".pdmodel" or path.name == "__model__":
        return True
    beside = [x for x in (".pdiparams", ".pdmodel") if source.has(path.with_suffix(x))]
    if path.suffix == ".json" and beside == [".pdiparams"]:
        return True
    start = source.start(path)
    return is_pir(start) or _PROGRAM_DESC.match(start) is not None


def find_weights(source: Source, program: Path, names: Sequence[str]) -> Path | None:
    """The file that holds all of a program's parameters, or None if each has its own."""
    folder, usual = program.parent, program.with_suffix(".pdiparams")
    if source.has(usual):
        return usual
    files = source.files(folder)
    present = [name for name in names if source.has(parameter_file(program, folder, name))]
    if len(present) == len(names):
        return None
    if program.suffix in _PROGRAM_SUFFIXES:
        return usual  # Any other file here is another model's.
    others = [x for x in files if x.name not in names and source.start(x).startswith(_TENSOR)]
    combined = [x for x in files if x.name in ("__params__", "params")] or others
    if len(combined) > 1 and not present:
        listed = ", ".join(x.name for x in combined)
        raise ModelError(f"{program}: its weights may be any of {listed}. Name the right file.")
    return combined[0] if combined and not present else None


def parameter_file(program: Path, folder: Path, name: str) -> Path:
    parsed = PureWindowsPath(name)  # It knows both separators, and drives.
    if parsed.anchor or ".." in parsed.parts:
        raise ModelError(
            f"{program}: the parameter {name!r} names a file outside the model's folder, which "
            "is not read. Export the model again, with its weights in one file."
        )
    return folder / name
