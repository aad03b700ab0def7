"""What a model's head is for."""

import logging
from enum import StrEnum

from sampan.core.errors import DataError, suggest
from sampan.text.config import EncoderConfig

_log = logging.getLogger(__name__)


class Task(StrEnum):
    CLASSIFY = "classify"
    MULTI_LABEL = "multi-label"
    REGRESS = "regress"
    RERANK = "rerank"
    TAG = "tag"
    ANSWER = "answer"

    @property
    def is_by_token(self) -> bool:
        return self in (Task.TAG, Task.ANSWER)

    @property
    def has_labels(self) -> bool:
        return self in (Task.CLASSIFY, Task.MULTI_LABEL, Task.TAG)

    @property
    def text_counts(self) -> tuple[int, ...]:
        """Whether an item is one text, or a pair."""
        return {Task.TAG: (1,), Task.ANSWER: (2,), Task.RERANK: (2,)}.get(self, (1, 2))

    def fits(self, outputs: int) -> bool:
        """Whether a head with this many outputs can serve it."""
        counts = {Task.RERANK: (1, 2), Task.ANSWER: (2,)}
        least = 1 if self in (Task.REGRESS, Task.MULTI_LABEL) else 2
        return outputs in counts[self] if self in counts else outputs >= least


# How the names of transformers' and PaddleNLP's classes end.
CLASS_ENDINGS = {
    **dict.fromkeys(Task, "ForSequenceClassification"),
    Task.TAG: "ForTokenClassification",
    Task.ANSWER: "ForQuestionAnswering",
}
PROBLEM_TYPES = {
    Task.CLASSIFY: "single_label_classification",
    Task.MULTI_LABEL: "multi_label_classification",
    Task.REGRESS: "regression",
}


def as_task(name: str) -> Task:
    try:
        return Task(name.strip().lower().replace("_", "-"))
    except ValueError:
        names = list(map(str, Task))
        raise DataError(
            f"there is no task {name!r}.{suggest(name, names, 0.5)} The tasks are "
            f"{', '.join(names)}."
        ) from None


def declared_tasks(config: EncoderConfig) -> list[Task]:
    """Those that the model's class can serve, or none if it names no head that we know."""
    classes = config.architectures or ()
    return [task for task in Task if any(x.endswith(CLASS_ENDINGS[task]) for x in classes)]


def usual_task(config: EncoderConfig, outputs: int) -> Task:
    """What a head over the whole text is for, unless the user says otherwise."""
    stated = (task for task, kind in PROBLEM_TYPES.items() if kind == config.problem_type)
    usual = Task.RERANK if outputs == 1 else Task.CLASSIFY
    return next((task for task in stated if task.fits(outputs)), usual)


def saved_labels(config: EncoderConfig | None, count: int) -> list[str]:
    names = (config and config.id2label) or {}
    if config and not names:
        names = {number: x for x, number in (config.label2id or {}).items() if type(number) is int}
    labels = [str(names[number]) for number in range(count) if number in names]
    if len(set(labels)) == len(names) == count:
        return labels
    if any(not str(name).startswith("LABEL_") for name in names.values()):
        _log.warning("the saved labels do not name each of %d outputs once. Give --labels.", count)
    return [f"LABEL_{number}" for number in range(count)]
