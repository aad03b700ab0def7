"""`sampan train` and `sampan predict`, on tables in memory and by scikit-learn's conventions."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import MISSING, fields
from enum import Enum
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np

from sampan.core.device import current_device, device_named, require_precision
from sampan.core.dtype import HostArray
from sampan.core.errors import DataError, SampanError, suggest
from sampan.core.mode import changed
from sampan.core.precision import Precision
from sampan.distributed.world import alone
from sampan.ranking.claims import claim
from sampan.ranking.folder import (
    MANIFEST,
    Class,
    Manifest,
    load_model,
    read_model_manifest,
    save_model,
)
from sampan.ranking.history import Line, is_foreign, read_history
from sampan.ranking.job.config import Columns, Config
from sampan.ranking.job.epochs import Epochs
from sampan.ranking.job.values import OPTIONS, checked, config_of
from sampan.ranking.logs.passes import SCORING_PASS_ROWS, Log
from sampan.ranking.logs.schema import Kind, Schema
from sampan.ranking.model import Ranker
from sampan.ranking.settings import Settings
from sampan.ranking.targets import labelled
from sampan.runtime.threads import limit
from sampan.tables.memory import MemoryTable, as_arrow

OF_THE_RUN = "init_from table_memory table_folder threads device precision tensorboard"
OF_LOADING = "table_memory", "threads", "device"
DEFAULTS = {
    name: None if x.default is MISSING else x.default
    for name, (part, x) in OPTIONS.items()
    if (part in (Settings, Columns) and name != "groups") or name in OF_THE_RUN.split()
}

_log = logging.getLogger(__name__)


class NotFittedError(SampanError, ValueError, AttributeError):
    """It has the bases of scikit-learn's."""


class _Fitted(NamedTuple):
    ranker: Ranker
    schema: Schema
    history: list[Line]
    columns: dict[str, Any]  # The options that it was fitted with.


class ClickModel:
    """A click model. Its parameters are the options of `sampan train`, and are checked by `fit`.

    A table is pandas', Polars' or Arrow's. Its columns are found by name, and read as a file's are.
    """

    classes_: HostArray
    _fitted: _Fitted | None = None

    def __init__(self, **parameters: Any) -> None:
        vars(self).update(DEFAULTS)
        self.set_params(**parameters)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """None of them is an estimator, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in DEFAULTS}

    def set_params(self, **parameters: Any) -> Self:
        for name in parameters.keys() - DEFAULTS.keys():
            raise DataError(f"ClickModel has no parameter {name!r}.{suggest(name, DEFAULTS)}")
        vars(self).update(parameters)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, valid: Any = None) -> Self:
        """Train afresh. Without `y`, the labels are a column of `X`.

        `valid` is a held-out table with its labels, or a pair like `X, y`. With it, training stops
        early and keeps its best epoch.
        """
        config = self._config()
        train = labelled("X", X, y, sample_weight, config.columns)
        is_pair = isinstance(valid, tuple | list) and len(valid) == 2
        held = valid if is_pair else (valid, None)
        others = [] if valid is None else [train.like("valid", *held)]
        with self._running(config):
            require_precision(Precision(config.run.precision), current_device())
            epochs = Epochs(
                config._replace(columns=train.columns), _log.info, [train.table], others
            )
            ranker, _ = epochs.train(lambda number, rows: nullcontext())
        self._adopt(_Fitted(ranker, epochs.schema, epochs.history.lines, config.columns.given))
        self.classes_ = train.classes
        return self

    def predict_proba(self, X: Any) -> HostArray:
        """[rows, 2], for no click and for a click; or with several labels, [rows, labels]."""
        ranker, schema, *_ = self._require_fitted()
        if schema.format.is_slot_text:
            raise DataError(f"This model reads {schema.format} text. Score with `sampan predict`.")
        with self._running(self._config()):
            table = MemoryTable("X", as_arrow("X", X))
            log = Log([table], schema, labelled=False, pass_rows=SCORING_PASS_ROWS)
            parts: list[HostArray] = [np.empty((0, ranker.labels)), *map(ranker.predict, log)]
        scores = np.concatenate(parts)  # In float64, so that the two add up to 1.
        return scores if ranker.labels > 1 else np.hstack([1 - scores, scores])

    def predict(self, X: Any) -> HostArray:
        """The likelier class."""
        scores = self.predict_proba(X)
        is_several = self._require_fitted().ranker.labels > 1
        return self.classes_.take((scores if is_several else scores[:, 1]) > 0.5)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as for any classifier. Clicks are rare, so prefer `scoring="roc_auc"`."""
        predicted = self.predict(X)
        is_right = (predicted == np.reshape(y, predicted.shape)).reshape(len(predicted), -1).all(1)
        return float(np.average(is_right, weights=sample_weight))

    def save(self, folder: str | PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that every command reads."""
        fitted, path = self._require_fitted(), Path(folder).expanduser()
        with alone(), claim(path, overwrite=overwrite):
            classes = [x if isinstance(x, Class) else str(x) for x in self.classes_.tolist()]
            save_model(path, *fitted[:3], columns=fitted.columns, classes=classes)

    @classmethod
    def load(
        cls, folder: str | PathLike[str], version: str | None = None, **parameters: Any
    ) -> Self:
        """A folder of `save` or `sampan train`. `parameters` say where it is to run."""
        for name in parameters.keys() - set(OF_LOADING):
            raise DataError(f"load takes table_memory, threads and device, but not {name}.")
        self, path = cls(**parameters), Path(folder).expanduser()
        with self._running(config := self._config()):
            ranker, schema = load_model(path, config.run.table_memory, version)
        manifest = read_model_manifest(path) if (path / MANIFEST).exists() else None
        columns, classes = {}, None
        if isinstance(manifest, Manifest):
            columns, classes = manifest.columns, manifest.classes
        saved = {x.name: getattr(ranker.settings, x.name) for x in fields(Settings)} | columns
        for name in saved.keys() & DEFAULTS.keys():
            if (value := saved[name]) not in (DEFAULTS[name], {}):
                setattr(self, name, value.value if isinstance(value, Enum) else value)
        history = [] if is_foreign(path) else read_history(path, strict=False)
        self._adopt(_Fitted(ranker, schema, history, columns))
        self.classes_ = np.array(classes or [0, 1])
        return self

    def _adopt(self, fitted: _Fitted) -> None:
        self._fitted = fitted
        self.feature_names_in_ = np.array(fitted.schema.names(*Kind), object)
        self.n_features_in_ = len(self.feature_names_in_)
        self.history_ = [line.model_dump(mode="json", exclude_none=True) for line in fitted.history]

    def _require_fitted(self) -> _Fitted:
        if self._fitted is None:
            raise NotFittedError("This ClickModel is not fitted yet. Call fit, or ClickModel.load.")
        return self._fitted

    def _changed(self) -> dict[str, Any]:
        given = self.get_params().items()
        return {name: x for name, x in given if repr(x) != repr(DEFAULTS[name])}

    def _config(self) -> Config:
        given = {name: _value(name, x) for name, x in self._changed().items() if x is not None}
        return config_of(given | {"files": ("X",)})

    @contextmanager
    def _running(self, config: Config) -> Iterator[None]:
        name = config.run.device
        device = current_device() if name is None else device_named(name, "device")
        with alone(), changed("device", device), limit(config.run.threads):
            yield

    def __repr__(self) -> str:
        return f"ClickModel({', '.join(f'{name}={x!r}' for name, x in self._changed().items())})"

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model travels as its folder's files."""
        if self._fitted is None:
            return vars(self)
        with TemporaryDirectory() as folder:
            self.save(folder)
            return vars(self) | {
                "_fitted": {x.name: x.read_bytes() for x in Path(folder).iterdir()}
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _fitted=None)
        if files := state.get("_fitted"):
            with TemporaryDirectory() as folder:
                for name, data in files.items():
                    Path(folder, name).write_bytes(data)
                options = {name: getattr(self, name) for name in OF_LOADING}
                self._fitted = self.load(folder, **options)._fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags  # Only it calls this.

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(multi_class=False, multi_label=True),
            input_tags=InputTags(categorical=True, string=True, allow_nan=True),
        )


ClickModel.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=x) for n, x in DEFAULTS.items()]
)


def _value(name: str, given: Any) -> Any:
    """A search over parameters gives NumPy's numbers, and `frame.columns` is no list."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, list | tuple) and OPTIONS[name][0] is Columns and DEFAULTS[name] == ():
        return tuple(map(str, given))  # Whole, since a name may hold a comma.
    if isinstance(given, Mapping):
        given = dict(given)
    return checked(name, list(given) if isinstance(given, tuple) else given, name)
