"""The life cycle over days and passes: score, train, publish, shrink and save."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial

from sampan.core.errors import DataError, NonFiniteError
from sampan.ranking import folder as folders
from sampan.ranking import versions
from sampan.ranking.folder import Checkpoint
from sampan.ranking.history import Sample, awaited
from sampan.ranking.job.arrivals import Pass
from sampan.ranking.job.config import Config
from sampan.ranking.job.keeping import Keeper, Say, history_of, to_resume
from sampan.ranking.job.loading import Loaded, Loader
from sampan.ranking.metrics import Histogram, Metrics
from sampan.ranking.model import Ranker
from sampan.ranking.progress import Place
from sampan.ranking.records import Records
from sampan.ranking.table.shrinking import shrink
from sampan.ranking.workers.agreement import total


class Days:
    def __init__(self, config: Config, say: Say) -> None:
        self._config, self._schedule, self._say = config, config.schedule, say
        self._folder, self._loader = config.run.folder, Loader(config, say)
        self._keeper: Keeper | None = None  # The first rows decide the schema.
        self._place, self._name = Place(), ""
        self._unsaved, self._has_changed = 0, False  # Passes, and whether they changed the model.
        saved = to_resume(config, Place, say)
        self._history = history_of(config, saved)
        if saved:
            self._keeper, latest = Keeper(config, saved.log, say, saved), saved.checkpoints[-1]
            self._loader.take_up(saved.log, self._keeper.model.settings)
            self._place, self._name = _place_of(latest).model_copy(), latest.name
            if self._schedule.resume_from:
                versions.withdraw(self._folder, after=latest.model.table.last_export)
            with folders.saving(self._folder):  # Which also clears up after a killed save.
                self._keeper.commit(latest.model, saved.checkpoints)
            self._prune(self._keeper)
            if self._keeper.is_resharded:
                self._unsaved, self._has_changed = 1, True
                self._save()

    def train(self) -> tuple[Ranker, str]:
        """The model, and which it is."""
        every = self._config.run.checkpoint_every
        with closing(self._loader.passes(self._place)) as passes:
            for current, loaded in awaited(passes):
                self._take(current, loaded)
                del loaded
                if every != 0 and (self._unsaved >= (every or 1) or current.ends_day):
                    self._save()
        if not self._keeper:
            options = "--log-files, --done-file and --folders"
            raise DataError(f"{self._schedule.logs}: no pass has rows. Check {options}.")
        self._save()
        if published := self._keeper.model.table.last_export:
            versions.withdraw(self._folder, after=published)  # Any of a run that went further.
        self._history.add("end", self._name, self._keeper.model.table)
        return self._keeper.model, self._name

    def _take(self, current: Pass, loaded: Loaded) -> None:
        place, say = self._place, partial(self._say_of, current)
        if loaded.missing:
            say(f"warning: {', '.join(loaded.missing)} missing or not done, and left out")
        if loaded.log is None or loaded.schema is None:
            say("no rows")
            if self._keeper:
                self._history.add("pass", current.name, self._keeper.model.table, rows=0)
        else:
            self._keeper = self._keeper or Keeper(self._config, loaded.schema, self._say, None)
            try:
                scored = self._learn(current, loaded.log)
            except NonFiniteError as error:
                raise NonFiniteError(f"{current.name}, {error}") from None
            sample = Sample.of(loaded.files, self._config.run.reading, is_held_out=False)
            state = current.name, self._keeper.model.table, scored.metrics()
            self._history.add("pass", *state, curve=scored.curve(), sample=sample)
        place.day, place.folders, self._name = str(current.day), current.folders, current.name
        self._unsaved += 1
        if not (keeper := self._keeper):
            return
        # A day that taught nothing does not count, or an outage would empty the table.
        if current.ends_day and place.has_learnt and place.closed_day != place.day:
            table = keeper.model.table
            with keeper.model.device.timer("shrink"):
                deleted = total(shrink(table, self._config.retention))
            say(f"end of the day, {deleted:,} keys deleted and {total(len(table)):,} left")
            place.closed_day, place.has_learnt = place.day, False
            place.needs_base = self._has_changed = True
        is_due = 0 < self._schedule.delta_every <= place.unpublished
        if place.is_healthy and (place.needs_base or is_due):
            model, retention = keeper.model, self._config.retention
            parts = self._folder, model, keeper.schema, retention, current.name
            with model.device.timer("save"):
                say(f"published {versions.publish(*parts, base=place.needs_base)}")
            place.needs_base, place.unpublished, self._has_changed = False, 0, True
            self._prune(keeper)

    def _learn(self, current: Pass, log: Iterable[Records]) -> Histogram:
        """Gives how the pass scored before."""
        keeper = self._keeper
        assert keeper
        place, policy = self._place, self._schedule.on_bad_pass
        if not keeper.fitter.has_started:
            keeper.fitter.start(next(iter(log)))
        [histogram, *_] = keeper.model.histograms(awaited(log), is_thinned=True)
        scored = histogram.metrics()
        figures = f"auc {scored.auc:.4f}, copc {scored.copc:.4f}, logloss {scored.logloss:.4f}"
        self._say_of(current, f"{scored.rows:,} rows, {figures}")
        fault = self._fault(scored)
        if fault and place.is_warm and policy == "stop":
            self._save()
            raise DataError(
                f"{current.name}: {fault}, so the job has stopped before it. Mend its logs or "
                "name them in --leave-out, and --resume."
            )
        place.is_healthy, place.is_warm = not fault, place.is_warm or not fault
        is_skipped = fault and place.is_warm and policy == "skip"
        if fault:
            fate = "neither trained on nor published" if is_skipped else "not published"
            kind = "warning" if place.is_warm else "warming up"
            self._say_of(current, f"{kind}: {fault}; {fate}")
        if not is_skipped:
            for records in awaited(log):
                keeper.fitter.train_pass(records)
                del records
            place.has_learnt = self._has_changed = True
            place.unpublished += 1
        return histogram

    def _fault(self, scored: Metrics) -> str | None:
        for name, (low, high) in self._schedule.bounds.items():
            if not low <= (value := getattr(scored, name)) <= high:
                side = f"above --max-{name} {high}" if value > high else f"below --min-{name} {low}"
                return f"{name} {value:.4f} is {side}"
        return None

    def _save(self) -> None:
        if not (keeper := self._keeper) or not self._unsaved:
            return
        earlier = [x for x in keeper.checkpoints if x.name != self._name]
        with keeper.model.device.timer("save"), folders.saving(self._folder):
            if self._has_changed or not keeper.checkpoints:
                latest = keeper.checkpoint(self._name, self._place)
            else:
                moved = {"name": self._name, "progress": self._place.model_copy()}
                latest = keeper.checkpoints[-1].model_copy(update=moved)
            keeper.commit(latest.model, self._retained([*earlier, latest]))
        self._unsaved, self._has_changed = 0, False
        self._prune(keeper)

    def _retained(self, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
        ends = {at.day: x for x in checkpoints if (at := _place_of(x)).closed_day == at.day}
        kept = [*ends.values()][-self._schedule.keep_days :]
        kept += checkpoints[-self._schedule.keep_checkpoints :]
        return [x for x in checkpoints if x in kept]

    def _prune(self, keeper: Keeper) -> None:
        """What a resumed run would follow stays, so that it publishes the same deltas."""
        needed = keeper.checkpoints[-1].model.table.last_export if keeper.checkpoints else None
        versions.prune(self._folder, self._schedule.keep_days, needed)

    def _say_of(self, current: Pass, message: str) -> None:
        self._say(f"{current.name}: {message}")


def _place_of(checkpoint: Checkpoint) -> Place:
    assert isinstance(checkpoint.progress, Place)
    return checkpoint.progress
