"""Repositories on the Hugging Face Hub, kept in the cache that all of its libraries share."""

import logging
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sampan.core.errors import ModelError

_log = logging.getLogger(__name__)


class HubRepository:
    """The commit that is cached, or else the newest, so that files never come from two.

    The cache's layout is documented, so a hit needs neither the network nor an HTTP client.
    """

    def __init__(self, name: str) -> None:
        from huggingface_hub.constants import HF_HUB_CACHE

        self.name = name
        cache = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
        try:
            self.commit = (cache / "refs/main").read_text().strip()
        except OSError:
            self.commit = self._download("config.json", "main").parent.name
        self.snapshot = cache / "snapshots" / self.commit
        self._known_absent = cache / ".no_exist" / self.commit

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

        try:
            return Path(hf_hub_download(self.name, file, revision=revision))
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise ModelError(
                f"{self.name}: there is no such folder, and {file} could not be downloaded from "
                f"the Hugging Face Hub ({cause}). Check the name and the network."
            ) from None
