"""A run's model, made or resumed, and the checkpoints that it leaves in its folder."""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path

from sampan.core import random
from sampan.core.errors import DataError, ModelError, suggest
from sampan.distributed.world import current
from sampan.ranking import folder as folders
from sampan.ranking.description import read_tensors, write_tensors
from sampan.ranking.fitting import Fitter
from sampan.ranking.folder import Checkpoint, Manifest, Snapshot
from sampan.ranking.history import History
from sampan.ranking.job.config import Config
from sampan.ranking.logs.schema import Kind, Schema
from sampan.ranking.model import Ranker
from sampan.ranking.options import flag
from sampan.ranking.own_network import OwnNetwork
from sampan.ranking.progress import Course, Place
from sampan.ranking.records import Records
from sampan.ranking.settings import FIXED, Settings

Say = Callable[[str], None]

ANOTHER_RUN = "start another run from this one, with --init-from and a new --out"


class Keeper:
    def __init__(self, config: Config, schema: Schema, say: Say, saved: Manifest | None) -> None:
        """`saved` is resumed from its last checkpoint."""
        self._run, self.schema, self._say = config.run, schema, say
        self._is_resumed = saved is not None
        self._columns = saved.columns if saved else config.columns.given
        self.checkpoints = saved.checkpoints if saved else []
        settings = _resumed_settings(config, saved, say) if saved else config.settings
        self.model = self._new_model(settings)
        self.fitter = Fitter(self.model, self._start, config.run.precision)
        if not saved:
            return _describe(schema, say)
        latest = self.checkpoints[-1]
        self.model.graph = saved.read_graph(self.folder)
        self.model.restore(*latest.model.read(self.folder, self.model))
        tensors = self.fitter.tensors()
        if latest.training:
            tensors = read_tensors(latest.training, self.folder, like=tensors)
        self.fitter.restore(latest.pace, tensors)
        say(f"resumed from {latest.name}")

    @property
    def folder(self) -> Path:
        return self._run.folder

    @property
    def is_resharded(self) -> bool:
        """Whether the latest checkpoint was saved by another number of workers."""
        return len(self.checkpoints[-1].model.table.shards) != current().size

    def checkpoint(self, name: str, progress: Course | Place) -> Checkpoint:
        """Write one's files. This and `commit` are for use within `folder.saving`."""
        return Checkpoint(
            name=name,
            model=Snapshot.written(self.folder, self.model.weights(), self.model.table),
            training=write_tensors(self.folder, "training", self.fitter.tensors()),
            pace=self.fitter.pace(),
            progress=progress.model_copy(),
        )

    def commit(self, kept: Snapshot, checkpoints: list[Checkpoint]) -> None:
        folders.commit(self.folder, self.model, self.schema, kept, checkpoints, self._columns)
        self.checkpoints = checkpoints

    def _new_model(self, settings: Settings) -> Ranker:
        network = None
        if settings.network:
            random.seed(settings.seed)  # A user's layer may draw from the shared streams.
            network = OwnNetwork(settings, self.schema)
        table = self._run.table_memory, self._run.table_folder
        return Ranker(settings, *self.schema.sizes, *table, network)

    def _start(self, first: Records) -> None:
        from sampan.ranking.adoption import adopt

        run, model = self._run, self.model
        if model.settings.network:
            from sampan.ranking.graphs import graph_of

            model.graph = graph_of(model.network, first, model.table.layout)
        if run.init_from and not self._is_resumed:
            self._say(str(adopt(model, self.schema, run.init_from, run.table_memory)))


def to_resume(config: Config, kind: type[Course | Place], say: Say) -> Manifest | None:
    """The folder's manifest, up to the checkpoint to go on from; or None to start afresh."""
    if not ((wanted := config.schedule.resume_from) or config.run.resume):
        return None
    folder = config.run.folder
    if not wanted and not (folder / folders.MANIFEST).exists():
        say(f"{folder} has no checkpoint, so training starts afresh")
        return None
    saved = folders.read_model_manifest(folder)
    if not isinstance(saved, Manifest) or not saved.checkpoints:
        raise ModelError(f"{folder}: this model has no checkpoint to resume. Or {ANOTHER_RUN}.")
    if not isinstance(saved.checkpoints[-1].progress, kind):
        own = "files" if kind is Place else "--logs"
        raise DataError(f"{folder}: it was trained on {own}. Give those, or {ANOTHER_RUN}.")
    if wanted:
        if wanted not in (names := [checkpoint.name for checkpoint in saved.checkpoints]):
            raise DataError(
                f"{folder}: there is no checkpoint of {wanted!r}.{suggest(wanted, names)} "
                f"--resume-from takes one of those that are kept: {', '.join(names)}."
            )
        saved.checkpoints = saved.checkpoints[: names.index(wanted) + 1]
    for name, value in config.columns.given.items():
        if saved.columns.get(name) != value:
            raise _changed(folder, name, saved.columns.get(name, "not given"), value)
    return saved


def history_of(config: Config, saved: Manifest | None) -> History:
    resumed = saved.checkpoints[-1].name if saved else None
    return History(config.run.out, resumed, config.run.tensorboard)


def _resumed_settings(config: Config, saved: Manifest, say: Say) -> Settings:
    given = {x.name: getattr(config.settings, x.name) for x in fields(Settings)}
    old = saved.settings
    changes = {n: x for n, x in given.items() if n in config.given and x != getattr(old, n)}
    for name, value in changes.items():
        if name in FIXED or (name == "network" and not (value and old.network)):
            raise _changed(config.run.folder, name, getattr(old, name), value)
        say(f"{flag(name)} was {getattr(old, name)}, and is now {value}")
    return replace(old, **changes)


def _changed(folder: Path, name: str, old: object, new: object) -> DataError:
    return DataError(
        f"{folder}: {flag(name)} was {old} when this was trained, and cannot become {new} on "
        f"resuming. Put it back, or {ANOTHER_RUN}."
    )


def _describe(schema: Schema, say: Say) -> None:
    if schema.format.is_slot_text:
        say(f"format: {schema.format}")
    say(f"label:  {', '.join(schema.labels)}")
    if schema.weight:
        say(f"weight: {schema.weight}")
    for kind in Kind:
        if names := [x.name if x.width == 1 else f"{x.name} ({x.width})" for x in schema.of(kind)]:
            say(f"{kind + ':':8}{', '.join(names)}")
