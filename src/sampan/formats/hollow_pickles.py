"""Reading a pickle without its long runs of bytes, which stay in the file until they are wanted."""

import pickle
import pickletools
import struct
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sampan.core.dtype import HostArray
from sampan.formats.pickles import Refused, Unread, read_pickle

LONG = 4096
# The bytes before each one's content. Protocol 2 has no bytes, and writes them as text.
_HEADERS = {"BINBYTES": 5, "BINBYTES8": 9, "BYTEARRAY8": 9, "BINSTRING": 5, "BINUNICODE": 5}


class _Bounded:
    """A file that refuses a length which it does not hold, before that is allocated."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size
        self.readline, self.tell = file.readline, file.tell

    def read(self, count: int) -> bytes:
        if count > self._size - self.tell():
            raise Refused(f"is cut short or damaged at byte {self.tell():,}")
        return self._file.read(count)


def read_hollow(file: BinaryIO, path: Path) -> Any:
    """The file's next pickle, in which large arrays are `Unread`."""
    kept, runs = bytearray(), list[Unread]()
    for opcode, _, start in pickletools.genops(_bounded(file, path)):
        assert start is not None
        size = file.tell() - start
        if size > LONG and (header := _HEADERS.get(opcode.name)):
            kept += pickle.BININT + struct.pack("<i", len(runs)) + pickle.BINPERSID
            read = partial(_run, path, start + header, size - header, "UNICODE" in opcode.name)
            runs.append(Unread((size - header,), np.dtype(np.uint8), read))
        elif opcode.name != "FRAME":  # Frames only group opcodes, by sizes that no longer hold.
            file.seek(start)
            kept += file.read(size)
    return read_pickle(bytes(kept), outside=runs.__getitem__)


def next_pickle(file: BinaryIO, path: Path) -> bytes:
    start = file.tell()
    for _ in pickletools.genops(_bounded(file, path)):
        pass
    size = file.tell() - start
    file.seek(start)
    return file.read(size)


def _bounded(file: BinaryIO, path: Path) -> Any:
    return _Bounded(file, path.stat().st_size)


def _run(path: Path, start: int, size: int, is_text: bool) -> HostArray:
    content = np.fromfile(path, np.uint8, size, offset=start)
    if is_text:
        return np.frombuffer(str(content.data, "utf-8").encode("latin1"), np.uint8)
    return content
