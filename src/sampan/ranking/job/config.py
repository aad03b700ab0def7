"""All that `sampan train` is told. Each field is both a flag and a key of the config file."""

import json
import math
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import NamedTuple

from sampan.core.errors import DataError
from sampan.core.precision import TrainingPrecision
from sampan.ranking.logs.choices import Choices
from sampan.ranking.logs.schema import Kind
from sampan.ranking.options import Options, flag, option
from sampan.ranking.retention import Retention
from sampan.ranking.settings import Architecture, Settings
from sampan.tables import Format, Reading

Names = tuple[str, ...]

DONE_FILE = "_SUCCESS"
ON_BAD_PASS = ("skip", "train", "stop")


@dataclass(frozen=True)
class Run(Options):
    """What to read, where to write, and on what."""

    files: Names = option((), "Logs: tables, libsvm or Paddle's slot text.", "FILE...")
    out: Path | None = option(None, "The folder to write the model to.", "DIR")
    valid: str | None = option(None, "A held-out log: stop early, and keep the best epoch.", "FILE")
    format: Format = option(Format.AUTO, "The kind of file.")
    encoding: str = option("utf-8", "That of the logs' text, such as gbk or utf-16.", "NAME")
    skip_bad_lines: int = option(0, "Report and pass over so many; in a job, in each pass.", "N")
    resume: bool = option(False, "Go on from the latest checkpoint in --out, if it has one.")
    overwrite: bool = option(False, "Replace a model that is in --out.")
    init_from: Path | None = option(
        None, "Start from what fits of a model, or of Parquet rows.", "DIR"
    )
    checkpoint_every: int | None = option(
        None, "Passes between checkpoints; 0 for only at the end.", "N", "each epoch, or 1 in a job"
    )
    table_memory: int | None = option(
        None, "A cap on the table, such as 512MB. Colder rows go to disk.", "SIZE", "no limit"
    )
    table_folder: Path | None = option(None, "Where they go.", "DIR", "TMPDIR")
    threads: int | None = option(None, "Threads to compute on.", shown="every usable CPU")
    device: str | None = option(
        None, "cpu, gpu, opencl or a plug-in's name.", shown="SAMPAN_DEVICE, or cpu"
    )
    precision: TrainingPrecision = option(
        TrainingPrecision.FLOAT32, "Of the network's products while it trains."
    )
    tensorboard: Path | None = option(None, "Also write the metrics here, for TensorBoard.", "DIR")
    profile: bool = option(False, "Show the time of each step of the plan.")

    def __post_init__(self) -> None:
        self._require("threads", lambda x: x >= 1, "at least 1")
        self._require("checkpoint_every skip_bad_lines", lambda x: x >= 0, "0 or more")
        if self.table_memory is None:
            self._refuse(["table_folder"], "needs --table-memory")

    @property
    def reading(self) -> Reading:
        return Reading(self.format, self.encoding, self.skip_bad_lines)

    @property
    def folder(self) -> Path:
        if self.out is None:
            raise DataError("There is no folder to write the model to. Give --out.")
        return self.out


@dataclass(frozen=True)
class Columns(Options):
    """How a log's columns are read, where guessing will not do."""

    label: Names = option((), "The column of 0s and 1s; several for mmoe.", "A", "label or click")
    weight: str | None = option(None, "The column that weights the loss and the metrics.", "COL")
    ids: Names = option((), "Columns of ids.", "A,B")
    counts: Names = option((), "Columns of numbers to bucket.", "A,B")
    dense: Names = option((), "Columns of numbers to use as is.", "A,B")
    ignore: Names = option((), "Columns to leave out.", "A,B")
    split: dict[str, str] = option({}, "Columns whose cells hold several values.", "A,B=SEPARATOR")
    max_length: dict[str, int] = option({}, "Keep the last N values of these lists.", "A,B=N")
    key_space: dict[str, str] = option({}, "Give these columns the keys of column C.", "A,B=C")
    groups: Names = option((), "Names for multislot's groups.", "A,B", "0,1,2...")

    def __post_init__(self) -> None:
        self._require("max_length", lambda x: min(x.values(), default=0) >= 0, "whole numbers")

    @property
    def given(self) -> dict[str, object]:
        """Those that are set, as a manifest gives them back."""
        return dict(json.loads(json.dumps({name: x for name, x in asdict(self).items() if x})))

    @property
    def choices(self) -> Choices:
        kinds = {x: getattr(self, x) for x in (Kind.IDS, Kind.COUNTS, Kind.DENSE, Kind.IGNORE)}
        lists = self.split, self.max_length, self.key_space
        return Choices(self.label, kinds, *lists, self.groups, self.weight)


@dataclass(frozen=True)
class Schedule(Options):
    """A job over a folder for each day and pass."""

    logs: str | None = option(None, "The folder that holds DAY/FOLDER/files.", "DIR")
    day_format: str = option("%Y%m%d", "How a day's folder is named.")
    first_day: str | None = option(None, "Start here.", "DAY", "the earliest")
    last_day: str | None = option(None, "End here.", "DAY", "none")
    folders: Names = option((), "A day's folders; 00..23 is a range.", "A,B", "those there are")
    folder_minutes: int | None = option(None, "Or one every N minutes, named HHMM.", "N")
    folders_per_pass: int = option(1, "The folders that a pass spans.", "N")
    log_files: str = option("*", "The logs in a folder.", "GLOB")
    leave_out: Names = option((), "Folders not to train on.", "DAY/FOLDER")
    follow: bool = option(False, "Wait for folders that are still to come.")
    done_file: str | None = option(
        None, "Marks a folder as whole.", "NAME", f"{DONE_FILE} with --follow, else none"
    )
    late_seconds: float = option(600.0, "How long to wait for a folder once a later one is done.")
    poll_seconds: float = option(1.0, "The time between looks.")
    min_auc: float | None = option(None, "A pass that scores less is bad, and is not published.")
    max_auc: float | None = option(None, "So is one that scores more, as leaked labels do.")
    min_copc: float | None = option(None, "The least of clicks over predicted clicks.")
    max_copc: float | None = option(None, "And the greatest.")
    on_bad_pass: str = option("skip", "What else becomes of it.", "|".join(ON_BAD_PASS))
    delta_every: int = option(1, "Passes between deltas; 0 for only bases.", "N")
    keep_checkpoints: int = option(3, "The latest checkpoints to keep.", "N")
    keep_days: int = option(2, "Days' last checkpoints, and bases with their deltas, to keep.", "N")
    resume_from: str | None = option(None, "Go back to this pass's checkpoint.", "DAY/PASS")

    def __post_init__(self) -> None:
        require = self._require
        require("folders_per_pass keep_checkpoints keep_days", lambda x: x >= 1, "at least 1")
        require("late_seconds delta_every min_copc max_copc", lambda x: x >= 0, "0 or more")
        require("poll_seconds", lambda x: 0 < x < math.inf, "above 0")
        require("folder_minutes", lambda x: 1 <= x <= 24 * 60, "from 1 to a day's 1440")
        require("min_auc max_auc", lambda x: 0 <= x <= 1, "from 0 to 1")
        require("on_bad_pass", lambda x: x in ON_BAD_PASS, f"one of {', '.join(ON_BAD_PASS)}")
        for name, (low, high) in self.bounds.items():
            require(f"min_{name}", lambda _, ok=low <= high: ok, f"at most --max-{name}")
        if not self.bounds:
            self._refuse(["on_bad_pass"], "needs a bound, such as --min-auc")
        if self.folders:
            self._refuse(["folder_minutes"], "is another way to give --folders")
        if not self.follow:
            self._refuse(["late_seconds", "poll_seconds"], "needs --follow")

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Those that are set, by the metric's name."""
        given = {"auc": (self.min_auc, self.max_auc), "copc": (self.min_copc, self.max_copc)}
        return {
            name: (low or 0, math.inf if high is None else high)
            for name, (low, high) in given.items()
            if (low, high) != (None, None)
        }


class Config(NamedTuple):
    run: Run
    columns: Columns
    settings: Settings
    schedule: Schedule
    retention: Retention
    given: frozenset[str]  # The rest of the settings are a resumed checkpoint's.

    def check(self) -> None:
        run, settings, is_job = self.run, self.settings, self.schedule.logs is not None
        if is_job == bool(run.files):
            raise DataError("Give the files to train on, or else --logs for a job over days.")
        if run.overwrite and (run.resume or self.schedule.resume_from):
            raise DataError(
                "--overwrite starts afresh, but --resume and --resume-from go on. Give one; "
                "--no-resume overrides a config's resume."
            )
        if is_job:
            run._refuse(["valid"], "is not for a job, which scores each pass before it trains")
            settings._refuse(["epochs", "patience"], "is not for a job, which sees each row once")
        else:
            for part in (self.schedule, self.retention):
                for x in fields(part):
                    if getattr(part, x.name) != x.default:
                        raise DataError(
                            f"{flag(x.name)} is for a job. Give --logs, or leave it out."
                        )
        if len(self.columns.label) > 1:
            settings._refuse(["negative_rate"], "can correct only a model of one label")
            if settings.model != Architecture.MMOE and not settings.network:
                raise DataError(
                    f"--model {settings.model} learns one label. For several, give --model mmoe."
                )
