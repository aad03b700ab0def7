"""Keeping up with a trainer's folder, at its newest sound version or at one that is pinned."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sampan.core.errors import DataError, ModelError, NonFiniteError, SampanError
from sampan.ranking import versions
from sampan.ranking.description import Description
from sampan.ranking.folder import MANIFEST, Manifest, read_model_manifest
from sampan.ranking.live.editions import Edition, Scorer
from sampan.ranking.live.table import MappedTable
from sampan.ranking.manifests import REMEDY
from sampan.ranking.progress import Place
from sampan.ranking.table import exports
from sampan.ranking.versions import LATEST, Version

CHECKING_SECONDS = 1.0  # In each look, so that a long check does not hold deltas back.
RETRY_SECONDS = 2.0  # A copy may bring a manifest before its files.
FAULTS = SampanError, OSError

_log = logging.getLogger(__name__)


class Follower:
    """`current` is replaced in one step. Any thread may read it, and any may call the methods.

    The first version is served before all of it has been checked, which `look` goes on to do.
    A later one is checked whole before it is served.
    """

    current: Edition

    def __init__(self, folder: Path, wanted: str | None = None) -> None:
        self._folder, self._serving = folder, versions.serving_of(folder)
        self._lock = threading.Lock()
        self.pinned: str | None = None
        self.refusals = 0
        self.refused: list[str] = []  # Why versions that are wanted are not served.
        self._stamp, self._retry_at = self._stamped(), 0.0
        self._usable: Edition | None = None  # The current one, unless it has been found damaged.
        self._opened: Edition | None = None  # The base that it stands on.
        self._is_started = False
        self._has_merged = False  # At the start. Later deltas merge as they come.
        self._switch(wanted or LATEST)
        self._is_started = True

    def look(self) -> bool:
        """Take up what is new. Says whether some of the current version is still to be checked."""
        with self._lock:
            is_unfinished = self._check_some()
            stamp, is_due = self._stamped(), self.refused and time.monotonic() > self._retry_at
            if (stamp != self._stamp or is_due) and not (self.pinned and self._usable):
                self._stamp, started = stamp, time.monotonic()
                try:
                    self._switch(self.pinned or LATEST)
                except FAULTS as error:
                    self._refuse(error)
                spent = time.monotonic() - started  # A large base is not read over and over.
                self._retry_at = started + max(RETRY_SECONDS, 10 * spent)
            return is_unfinished

    @property
    def is_sound(self) -> bool:
        """False once the current version has been found damaged, until another takes its place."""
        return self._usable is not None

    def pin(self, wanted: str) -> None:
        """Serve that version and no other; or with `LATEST`, follow again. If it raises, nothing
        has changed."""
        with self._lock:
            self._switch(wanted)

    def offered(self) -> Sequence[Version]:
        """Those that could be pinned."""
        with suppress(*FAULTS):
            return versions.read_served(self._serving).exports
        return ()

    def _stamped(self) -> tuple[int, ...] | None:
        for path in (self._serving / exports.MANIFEST, self._folder / MANIFEST):
            with suppress(OSError):
                return (now := path.stat()).st_ino, now.st_size, now.st_mtime_ns
        return None

    def _check_some(self) -> bool:
        if not self._usable:
            return False
        deadline = time.monotonic() + CHECKING_SECONDS
        try:
            if any(time.monotonic() > deadline for _ in self._usable.table.check()):
                return True
            if not self._has_merged:
                self._has_merged, table = True, self._usable.table.compacted()
                self.current = self._usable = replace(self._usable, table=table)
        except FAULTS as error:
            self._usable = self._opened = self._stamp = None
            self._refuse(error)
        return False

    def _switch(self, wanted: str) -> None:
        faults: list[Exception] = []
        if self._serving == self._folder or (self._serving / exports.MANIFEST).exists():
            edition, faults = self._published(self._serving, wanted)
        else:
            edition = self._unpublished(wanted)
        if self._is_started and not (self._usable and edition.version == self._usable.version):
            _log.info("serving %s, version %s", edition.name, edition.version)
        self.current = self._usable = edition
        self.pinned = None if wanted == LATEST else edition.version
        self._refuse(*faults)

    def _published(self, folder: Path, wanted: str) -> tuple[Edition, list[Exception]]:
        """The wanted version; or for `LATEST` the last that is sound, and the faults after it."""
        served, usable = versions.read_served(folder), self._usable
        listed = list(served.exports)
        del listed[listed.index(versions.find(listed, wanted, folder)) + 1 :]
        scorer, faults = self._scorer(served, folder), list[Exception]()
        for start in (n for n, x in reversed(list(enumerate(listed))) if x.kind == "base"):
            chain, listed, edition = listed[start:], listed[:start], None
            try:
                edition = self._start_of(folder, chain, scorer)
                for delta in chain[len(edition.chain) :]:
                    edition = self._sound(edition.after(folder, delta), edition.table)
            except FAULTS as error:
                if wanted != LATEST:
                    raise
                faults.append(error)
            if edition:
                is_behind = faults and usable and edition.version in usable.chain
                return usable if usable and is_behind else edition, faults
        raise faults[0] if faults else ModelError(f"{folder}: it lists no base. {REMEDY}")

    def _start_of(self, folder: Path, chain: Sequence[Version], scorer: Scorer) -> Edition:
        """The furthest on the way that is open already, or else its base."""
        for known in filter(None, (self._usable, self._opened)):
            if known.chain == tuple(x.version for x in chain[: len(known.chain)]):
                return (
                    known
                    if known.scorer is scorer
                    else self._sound(replace(known, scorer=scorer), known.table)
                )
        self._opened = self._sound(Edition.of_base(folder, chain[0], scorer))
        return self._opened

    def _unpublished(self, wanted: str) -> Edition:
        manifest = read_model_manifest(self._folder)
        saved = manifest.checkpoints if isinstance(manifest, Manifest) else ()
        if any(isinstance(checkpoint.progress, Place) for checkpoint in saved):
            raise ModelError(
                f"{self._folder}: its job has no version published, in {versions.FOLDER}/"
                f"{exports.MANIFEST}. Wait for the job's next good pass."
            )
        if wanted not in (LATEST, manifest.checksum):
            raise ModelError(
                f"{self._folder}: there is no version {wanted!r}. A model that was trained on "
                f"files has only one, which is now {manifest.checksum}."
            )
        if self._usable and self._usable.version == manifest.checksum:
            return self._usable
        scorer = self._scorer(manifest, self._folder)
        return self._sound(Edition.of_model(self._folder, manifest, scorer))

    def _scorer(self, description: Description, folder: Path) -> Scorer:
        if self._is_started and description.is_like(self.current.scorer.description):
            return self.current.scorer
        return Scorer(description, folder)

    def _sound(self, edition: Edition, known: MappedTable | None = None) -> Edition:
        """Checked, unless the server is starting; and compiled, unless its network is in use."""
        if self._is_started:
            for _ in edition.table.check(but=known):
                pass
            edition = replace(edition, table=edition.table.compacted())
        if not edition.scorer.is_compiled:
            with suppress(NonFiniteError, DataError):  # A user's network may refuse empty rows.
                edition.score([edition.scorer.reader.blank] * 2)
            edition.scorer.is_compiled = True
        return edition

    def _refuse(self, *errors: Exception) -> None:
        """Each is logged once, however often it is met again."""
        earlier, self.refused = self.refused, list(dict.fromkeys(map(str, errors)))
        for cause in (x for x in self.refused if x not in earlier):
            self.refusals += 1
            kept = f"still serving {self.current.name}" if self._usable else "looking for another"
            _log.error("refused a version, and %s: %s", kept, cause)
