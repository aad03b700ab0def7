"""Training on some files, epoch by epoch."""

from collections.abc import Sequence
from dataclasses import replace

from sampan.core.errors import DataError
from sampan.ranking import folder as folders
from sampan.ranking import versions
from sampan.ranking.fitting import Epoch, Watch, fingerprints
from sampan.ranking.folder import Checkpoint, Snapshot
from sampan.ranking.history import Sample
from sampan.ranking.job.config import Config
from sampan.ranking.job.keeping import ANOTHER_RUN, Keeper, Say, history_of, to_resume
from sampan.ranking.logs.guessing import guess_schema
from sampan.ranking.logs.opening import LogFile, open_like, open_logs
from sampan.ranking.logs.passes import SCORING_PASS_ROWS, Log
from sampan.ranking.metrics import Histogram
from sampan.ranking.model import Ranker
from sampan.ranking.progress import Course
from sampan.tables import expand

DIVERGED_LOGLOSS = 1.0  # Always answering 0.5 scores 0.69.


class Epochs:
    """`tables` and `held_out` stand for the config's files. With no `out`, nothing is saved."""

    def __init__(
        self,
        config: Config,
        say: Say,
        tables: Sequence[LogFile] = (),
        held_out: Sequence[LogFile] = (),
    ) -> None:
        run, saved = config.run, to_resume(config, Course, say)
        self.history = history_of(config, saved)
        if saved:
            files = [open_like(path, saved.log, run.reading) for path in expand(run.files)]
        else:
            files = [*tables] or open_logs(run.files, run.reading)
        self.schema = schema = saved.log if saved else guess_schema(files, config.columns.choices)
        others = [*held_out, *(open_like(x, schema, run.reading) for x in expand(run.valid or ()))]
        paths = [] if tables else [file.path for file in others or files]
        self._sample = Sample.of(paths, run.reading, is_held_out=bool(others))
        self._saves = run.out is not None
        self._keeper = keeper = Keeper(config, schema, say, saved)
        rows = keeper.model.settings.pass_rows
        self._log = Log(files, schema, pass_rows=rows, needs_weight=True)
        self._valid = (
            Log(others, schema, pass_rows=min(rows, SCORING_PASS_ROWS)) if others else None
        )
        self._every, self._say, self._counts = run.checkpoint_every, say, (len(files), len(others))
        self._unsaved = 0  # Passes.
        self._best: tuple[int, Snapshot] | None = None  # The latest that is on disk, by its epoch.
        if saved:
            self._take_up(saved.model, saved.checkpoints[-1])

    def train(self, watch: Watch) -> tuple[Ranker, str]:
        """The model, and which it is."""
        fitter = self._keeper.fitter
        for epoch in fitter.fit(self._log, self._valid, watch, self._after_pass, self._note_pass):
            self._say(_line(epoch, self.schema.labels))
            self._note_epoch(epoch)
            is_last = fitter.is_over(self._valid is not None)
            self._after_pass(is_due=is_last or self._every is None)
        self.history.add("end", str(fitter.course), fitter.model.table)
        if fitter.course.best_train_loss > DIVERGED_LOGLOSS:
            self._say(
                "warning: the model fits worse than a coin toss. Lower the learning rates, and put "
                "columns of large numbers in --counts: dense ones enter the network unscaled."
            )
        return fitter.model, f"epoch {fitter.course.best_epoch}"

    def _note_pass(self, trained: Histogram) -> None:
        fitter = self._keeper.fitter
        self.history.add("pass", str(fitter.course), fitter.model.table, trained.metrics())

    def _note_epoch(self, epoch: Epoch) -> None:
        name, table = str(self._keeper.fitter.course), self._keeper.model.table
        # After a resumption within the epoch, only these two are of all its rows.
        own = replace(epoch.train, rows=epoch.rows, logloss=epoch.train_logloss)
        more = {"is_best": epoch.is_best, "curve": epoch.curve, "sample": self._sample}
        self.history.add("epoch", name, table, own, next(iter(epoch.valid), None), **more)

    def _after_pass(self, is_due: bool = False) -> None:
        self._unsaved += 1
        if self._saves and (is_due or self._unsaved == self._every):
            with self._keeper.model.device.timer("save"):
                self._save()

    def _save(self) -> None:
        keeper, fitter, self._unsaved = self._keeper, self._keeper.fitter, 0
        course = fitter.course
        course.files = self._counts
        with folders.saving(keeper.folder):
            kept = self._best[1] if self._best and self._best[0] == course.best_epoch else None
            if not kept and (fitter.best or fitter.has_stalled):
                best = fitter.best or (keeper.model.weights(), keeper.model.table)
                kept = Snapshot.written(keeper.folder, *best)
            if kept and fitter.has_stalled:  # The epochs after the best are of no more use.
                latest = Checkpoint(
                    name=str(course), model=kept, pace=fitter.pace(), progress=course
                )
            else:
                latest = keeper.checkpoint(str(course), course)
            keeper.commit(kept := kept or latest.model, [latest])
        if self._valid is not None and course.epochs:
            self._best = course.best_epoch, kept
        versions.withdraw(keeper.folder)

    def _take_up(self, kept: Snapshot, latest: Checkpoint) -> None:
        keeper, fitter = self._keeper, self._keeper.fitter
        assert isinstance(latest.progress, Course)
        course = fitter.course = latest.progress.model_copy()
        # How a log falls into passes depends on the number of workers.
        is_regrouped, (first, row) = keeper.is_resharded, fingerprints(self._log.first())
        is_same = course.first_row in ("", row) if is_regrouped else course.first_pass == first
        if course.files != self._counts or not is_same:
            raise DataError(
                f"{keeper.folder}: it was trained on other files, another --valid or other "
                f"--pass-rows. Give the same, or {ANOTHER_RUN}."
            )
        if not latest.training and not fitter.is_over(self._valid is not None):
            raise DataError(f"{keeper.folder}: it stopped early. To go on, {ANOTHER_RUN}.")
        if self._valid is not None and course.epochs:
            self._best = course.best_epoch, kept
            if kept != latest.model:
                fitter.best = kept.read(keeper.folder, like=keeper.model)
        if is_regrouped:
            if course.passes:
                self._say(f"epoch {course.epochs + 1} starts again, since its passes have changed")
            course.first_pass, course.passes, course.rows, course.loss = first, 0, 0, 0
            self._best = None
            self._save()


def _line(epoch: Epoch, labels: Sequence[str]) -> str:
    line = f"epoch {epoch.number}: {epoch.rows:,} rows, train logloss {epoch.train_logloss:.4f}"
    line += f", train auc {epoch.train.auc:.4f}"
    for label, metrics in zip(labels, epoch.valid, strict=False):
        title = f"valid {label}" if labels[1:] else "valid"
        line += f", {title} logloss {metrics.logloss:.4f}, {title} auc {metrics.auc:.4f}"
    return line
