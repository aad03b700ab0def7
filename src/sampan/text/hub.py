"""Repositories on the Hugging Face Hub, kept in the cache that all of its libraries share."""

import logging
import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sampan.core.errors import ModelError
from sampan.core.system import moved_cache

_REVISION = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")

_log = logging.getLogger(__name__)


class HubRepository:
    """The revision's commit that is cached, or else its newest, so that files never come from two.

    The cache's layout is documented, so a hit needs neither the network nor an HTTP client.
    """

    def __init__(self, name: str, revision: str = "main") -> None:
        if not _REVISION.fullmatch(revision):
            raise ModelError(f"{name}: --revision is {revision!r}. Give a commit, tag or branch.")
        self.name, self._revision = name, revision
        homes = [cache / f"models--{name.replace('/', '--')}" for cache in hub_caches()]
        found = ((home, commit) for home in homes if (commit := _cached_commit(home, revision)))
        self._home, commit = next(found, (homes[0], None))
        self.commit = commit or self._download("config.json", revision).parent.name
        self.snapshot = self._home / "snapshots" / self.commit
        self._known_absent = self._home / ".no_exist" / self.commit

    def fetch(self, path: Path) -> bool:
        """Download a file that the snapshot lacks. False if the repository lacks it too."""
        file = path.relative_to(self.snapshot).as_posix()
        # Another library may have cached only the files that it reads, so absence needs a record
        # of its own. Wrongly taking modules.json for absent would change every vector.
        absence = self._known_absent / file
        if absence.exists():
            return False
        if self.listing is None:
            _log.warning("%s: the Hub is out of reach, so %s is taken as absent.", self.name, file)
            return False
        if file in self.listing:
            self._download(file, self.commit)
            return True
        with suppress(OSError):  # A read-only cache costs one more request next time.
            absence.parent.mkdir(parents=True, exist_ok=True)
            absence.touch()
        return False

    @cached_property
    def listing(self) -> list[str] | None:
        from huggingface_hub import list_repo_files

        try:
            return list_repo_files(self.name, revision=self.commit)
        except Exception:  # The Hub's HTTP client, and so its errors, differ between versions.
            return None

    def _download(self, file: str, revision: str) -> Path:
        from huggingface_hub import hf_hub_download

        cache, pinned = self._home.parent, f" at {self._revision}" * (self._revision != "main")
        try:
            return Path(hf_hub_download(self.name, file, revision=revision, cache_dir=cache))
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise ModelError(
                f"{self.name}: there is no such folder, and {file}{pinned} could not be downloaded "
                f"from the Hugging Face Hub ({cause}). Check the name and the network."
            ) from None


def hub_caches() -> list[Path]:
    """Where models are looked for. The first takes those that are new."""
    own = None if {"HF_HUB_CACHE", "HF_HOME"} & os.environ.keys() else moved_cache("hub")
    if own:
        os.environ.setdefault("HF_XET_CACHE", str(own / ".xet"))  # The downloader's own files.
    from huggingface_hub.constants import HF_HUB_CACHE

    return [*filter(None, [own]), Path(HF_HUB_CACHE)]


def _cached_commit(home: Path, revision: str) -> str | None:
    with suppress(OSError):
        return (home / "refs" / revision).read_text().strip()
    return revision if (home / "snapshots" / revision).is_dir() else None
