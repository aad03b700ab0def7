"""Files on a disk or in a tar archive, behind one interface. An archive is never unpacked."""

from __future__ import annotations

import lzma
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from sampan.core.errors import ModelError
from sampan.formats.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_MEMBERS

_END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)


class Source:
    """The disk."""

    def has(self, path: Path) -> bool:
        return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for an overlong name.

    def files(self, folder: Path) -> list[Path]:
        return sorted(x for x in folder.iterdir() if self.has(x) and not _is_hidden(x))

    def folders(self, folder: Path) -> list[Path]:
        inner = (x for x in folder.iterdir() if x.is_dir() and not _is_hidden(x))
        return [x for x in inner if os.access(x, os.R_OK | os.X_OK)]

    def size(self, path: Path) -> int:
        return path.stat().st_size

    def open(self, path: Path) -> BufferedIOBase:
        return path.open("rb")

    def position(self, path: Path) -> int:
        """Files are read fastest in this order."""
        return 0

    def start(self, path: Path) -> bytes:
        """Enough of the file to tell its format."""
        with self.open(path) as stream:
            return stream.read(tarfile.BLOCKSIZE)


class Archive(Source):
    """Its members have paths as if it were a folder. Links are not followed."""

    def __init__(self, archive: tarfile.TarFile, path: Path) -> None:
        self._archive = archive
        self.members: dict[Path, tarfile.TarInfo] = {}
        self._starts: dict[Path, bytes] = {}  # Kept, as going back means unpacking from the top.
        for count, member in enumerate(archive, 1):
            end = member.offset_data + member.size
            if count > MAX_ARCHIVE_MEMBERS or member.size < 0 or end > MAX_ARCHIVE_BYTES:
                raise ModelError(
                    f"{path}: at {member.name} it passes the limit of {MAX_ARCHIVE_MEMBERS:,} "
                    f"files or {MAX_ARCHIVE_BYTES >> 30} GiB. If it is sound, unpack it yourself."
                )
            name = path / member.name.lstrip("/")
            if member.isfile() and not member.issparse() and not _is_hidden(name):
                self.members[name] = member
                self._starts[name] = super().start(name)
        self._require_end()

    def _require_end(self) -> None:
        """tarfile takes a cut between members for the end, and stops short of gzip's checksum."""
        stream = self._archive.fileobj
        stream.seek(self._archive.offset)
        is_marked = stream.read(len(_END_OF_ARCHIVE)) == _END_OF_ARCHIVE
        while stream.tell() < MAX_ARCHIVE_BYTES and stream.read(1 << 20):
            pass
        if not is_marked or stream.tell() % tarfile.BLOCKSIZE:
            raise EOFError("its end is missing")

    def has(self, path: Path) -> bool:
        return path in self.members

    def files(self, folder: Path) -> list[Path]:
        return sorted(x for x in self.members if x.parent == folder)

    def size(self, path: Path) -> int:
        return self.members[path].size

    def open(self, path: Path) -> BufferedIOBase:
        return cast(BufferedIOBase, self._archive.extractfile(self.members[path]))

    def position(self, path: Path) -> int:
        return self.members[path].offset

    def start(self, path: Path) -> bytes:
        return self._starts[path]


def is_archive(path: Path, start: bytes) -> bool:
    is_named = path.name.endswith((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"))
    return is_named or start.startswith(b"\x1f\x8b") or start[257:262] == b"ustar"


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """The archive, once all of it has been checked."""
    damage = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError)
    refuse_stand_in(path, Source().start(path))
    try:
        with tarfile.open(path) as archive:
            yield Archive(archive, path)
    except damage as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise ModelError(
            f"{path}: the archive is cut short or damaged ({cause}). Download it again."
        ) from None


def refuse_stand_in(path: object, start: bytes) -> None:
    """What a download leaves in place of a model's file."""
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path}: this is only Git LFS's pointer to the file. Run git lfs pull.")
    if start.startswith(b"PK\x03\x04"):
        raise ModelError(f"{path}: this is a zip archive. If it holds a Paddle model, unzip it.")


def _is_hidden(path: Path) -> bool:
    """macOS keeps a file's metadata in `._NAME`, and a save in progress is hidden too."""
    return path.name.startswith(".")
