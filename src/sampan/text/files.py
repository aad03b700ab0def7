"""A model's files, in a folder or on the Hugging Face Hub. Each is fetched when first asked for."""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sampan.core.errors import ModelError
from sampan.text.hub import HubRepository

Schema = TypeVar("Schema", bound=BaseModel)

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class ModelFiles:
    """The files in a folder, which may be the cached part of a repository."""

    folder: Path
    repository: HubRepository | None = None

    def inside(self, subfolder: str) -> "ModelFiles":
        return replace(self, folder=self.folder / subfolder)

    def find(self, name: str) -> Path | None:
        path = self.folder / name
        if path.is_file() or (self.repository and self.repository.fetch(path)):
            return path
        return None

    def ending_in(self, suffix: str) -> str | None:
        """The name of such a file, at most one folder down. Nothing is downloaded."""
        local = (*self.folder.glob(f"*{suffix}"), *self.folder.glob(f"*/*{suffix}"))
        names = [str(path.relative_to(self.folder)) for path in local]
        names += (self.repository and self.repository.listing) or ()
        return min((name for name in names if name.endswith(suffix)), default=None)

    def require(self, name: str, remedy: str = "Copy or download the model again.") -> Path:
        if path := self.find(name):
            return path
        raise ModelError(f"{self.folder / name}: the model needs this file and lacks it. {remedy}")

    def read(self, name: str, schema: type[Schema]) -> Schema:
        """A JSON file, checked against `schema`."""
        path = self.require(name)
        try:
            return checked(path, schema, json.loads(path.read_text("utf-8-sig")))
        except (UnicodeDecodeError, json.JSONDecodeError, RecursionError) as error:
            raise damaged(path, error) from None

    def read_or_default(self, name: str, schema: type[Schema]) -> Schema:
        return self.read(name, schema) if self.find(name) else schema()


def locate(name_or_folder: str | os.PathLike[str], revision: str | None = None) -> ModelFiles:
    """A folder if there is one of this name, and otherwise a repository on the Hub."""
    path = Path(name_or_folder).expanduser()
    if path.is_dir():
        return ModelFiles(path)
    if path.exists():
        raise ModelError(f"{path}: this is a file. Give the folder that holds config.json.")
    if isinstance(name_or_folder, str) and _HUB_NAME.fullmatch(name_or_folder):
        repository = HubRepository(name_or_folder, "main" if revision is None else revision)
        return ModelFiles(repository.snapshot, repository)
    raise ModelError(
        f"{name_or_folder}: there is no such folder. Give a model's folder, or a Hugging Face "
        "name such as sentence-transformers/all-MiniLM-L6-v2."
    )


def checked(path: Path, schema: type[Schema], content: object) -> Schema:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"])) or "its content"
    found = "missing" if fault["type"] == "missing" else repr(fault["input"])
    raise ModelError(
        f"{path}: {key} is {found}, which sampan cannot run. {fault['msg']}. "
        "Mend the file, or choose another BERT or ERNIE model."
    )


def onnx_refusal(path: Path) -> ModelError:
    return ModelError(
        f"{path}: this is an ONNX model, which sampan does not read. Give the checkpoint or the "
        "Paddle export that it was converted from."
    )


def damaged(path: Path, cause: object) -> ModelError:
    return ModelError(
        f"{path}: the file is cut short or damaged ({cause}). "
        "Delete it, then copy or download the model again."
    )
