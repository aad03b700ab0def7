"""An encoder in the steps that a server needs: each caller's texts to rows, many callers' rows
through the model at once, and each caller's results from its share."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan.core.errors import DataError, NonFiniteError, suggest
from sampan.text import decoding
from sampan.text.batches import Batcher, Row
from sampan.text.encoder import Encoder, Scored
from sampan.text.head import Normalize
from sampan.text.tasks import Task

Floats = NDArray[np.float32]

LEAST_NORM = 1e-12  # As in `functional.normalize`.
WARM_UP = [["a"], ["a b c d", "e", "f g"]]


class TooLongError(DataError):
    """A text would be cut, and its caller has forbidden that."""


class Cutting(NamedTuple):
    """What is None is as the model has it."""

    is_allowed: bool = True
    from_left: bool | None = None
    prompt: str | None = None


class Service:
    """It takes the encoder over, and moves a last normalising to `finished`, which may skip it."""

    def __init__(self, encoder: Encoder, answer_tokens: int | None) -> None:
        self._encoder, self._batcher = encoder, encoder._require_batcher()
        self.task = encoder.model.task
        if answer_tokens is not None or self.task or not encoder.pooling:
            encoder._checked_task(answer_tokens)
        self._answer_tokens, self.budget = answer_tokens, encoder._budget
        self.dimension = encoder.dimension if encoder.pooling else None
        self.is_normalised = False
        while (
            encoder.pooling
            and (steps := encoder.pooling.steps)
            and isinstance(steps[-1], Normalize)
        ):
            del steps[-1]
            self.is_normalised = True
        self._varied = cache(self._batcher_for)

    def warm_up(self) -> None:
        for texts in WARM_UP:
            if self.dimension:
                self.vectors(self.rows([[text] for text in texts], Cutting()))
            if task := self.task:
                items = [[text] * task.text_counts[0] for text in texts]
                self.logits(self.rows(items, Cutting(), task))

    def rows(
        self, items: Sequence[Sequence[str]], cutting: Cutting, task: Task | None = None
    ) -> list[Row]:
        """Of texts or pairs: to embed, or else for the `task`."""
        batcher, rows = self._varied(cutting.prompt, cutting.from_left), list[Row]()
        for number, item in enumerate(items):
            if task and len(item) not in task.text_counts:
                wanted = "pairs of texts" if 2 in task.text_counts else "single texts"
                raise DataError(f"text {number}: the task {task} takes {wanted}. Give those.")
            rows += batcher.rows_for(task, number, *item) if task else [batcher.row(number, *item)]
            if rows[-1].truncated and not cutting.is_allowed:
                raise TooLongError(
                    f"text {number} has more than the model's {batcher.max_length} tokens. Shorten "
                    'it, or give "truncate": true.'
                )
        return rows

    def vectors(self, rows: Sequence[Row]) -> list[Floats]:
        # Copies, or one caller's share would keep its whole batch.
        return [x.copy() for part in self._encoder._embedded(rows) for x in part.vectors]

    def logits(self, rows: Sequence[Row]) -> list[Scored]:
        return [(row, logits.copy()) for row, logits in self._encoder._scored(rows)]

    def finished(self, vectors: Sequence[Floats], width: int | None, normalize: bool) -> Floats:
        array = np.array(vectors)[:, :width]
        if normalize:
            array = array / np.linalg.norm(array, axis=1, keepdims=True).clip(LEAST_NORM)
        if not np.isfinite(array).all():
            raise NonFiniteError("a vector is not finite. Check the weights, or serve in float32.")
        return np.ascontiguousarray(array)

    def predictions(self, scored: Sequence[Scored], *, raw: bool) -> list[object]:
        """For each text, its labels with the best first; or a tagger's or answerer's own result."""
        assert self.task
        if self.task.is_by_token:
            return [x.result for x in self._encoder._decoded(scored, self._answer_tokens)]
        labels = self._encoder.model.labels
        each = (logits if raw else decoding.by_label(self.task, logits) for _, logits in scored)
        return [
            [{"label": labels[x], "score": scores[x]} for x in np.argsort(-scores, kind="stable")]
            for scores in each
        ]

    def _batcher_for(self, prompt: str | None, from_left: bool | None) -> Batcher:
        prompts, head = self._batcher.recipe.prompts, self._encoder.pooling
        if prompt is not None and prompt not in prompts:
            raise DataError(
                f"the model has no prompt {prompt!r:.60}.{suggest(prompt[:60], prompts)} Its "
                f"prompts are {list(prompts)}."
            )
        batcher = self._batcher.varied(None if prompt is None else prompts[prompt] or "", from_left)
        if batcher.skipped and head and "cls" in head.poolings:
            raise DataError("the model leaves prompts out of cls pooling. Leave out prompt_name.")
        return batcher
