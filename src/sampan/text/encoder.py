"""A pretrained encoder, ready to run or to fine-tune."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan import jit, nn, ops
from sampan.core.device import Device, require_precision
from sampan.core.errors import DataError, ModelError, NonFiniteError, UnsupportedError
from sampan.core.mode import Edits, changed, no_grad
from sampan.core.place import device_at
from sampan.core.precision import EncoderPrecision, Precision
from sampan.core.system import usable_cpus
from sampan.core.tensor import Tensor, shared_tensor, to_tensor
from sampan.runtime.threads import limit
from sampan.static import InputSpec
from sampan.text import decoding
from sampan.text.batches import Batch, Batcher, Row
from sampan.text.checkpoint import Checkpoint
from sampan.text.head import Head
from sampan.text.inputs import Texts, checked_inputs, numbered
from sampan.text.labels import checked_labels, read_labels
from sampan.text.loading import Name, load, load_head
from sampan.text.model import Model
from sampan.text.saving import save_checkpoint
from sampan.text.tasks import Task, as_task

# Enough rows to keep each thread's matmul tiles busy, yet a BERT-base batch ends in about a
# second, which is how long Ctrl-C waits.
TOKENS_PER_THREAD = 512
TOKENS_FOR_GPU = 1 << 14
PRECISIONS = tuple(map(str, EncoderPrecision))
ANSWER_TOKENS = 15

_IDS, _MASK = InputSpec([None, None], "int64"), InputSpec([None, None], "bool")

Scored = tuple[Row, NDArray[np.float32]]


class Embedded(NamedTuple):
    """The vectors of some consecutive texts, and how many of those texts were truncated."""

    vectors: NDArray[np.float32]
    truncated: int


class Predicted(NamedTuple):
    result: decoding.Result
    truncated: bool


class Encoder(nn.Layer):
    """A BERT or ERNIE with its tokeniser, pooling and head. Threads may share one."""

    def __init__(
        self,
        model: Model,
        pooling: Head | None,
        batcher: Batcher | None,
        threads: int,
        precision: Precision = Precision.FLOAT32,
    ) -> None:
        super().__init__()
        self.model, self.pooling = model, pooling
        self._batcher, self._threads, self._precision = batcher, threads, precision
        self._first_weight: tuple[object, Tensor] = None, model.first_weight
        self._companions: dict[str, Path] = {}
        self._hidden_states = jit.to_static(model.hidden_states, [_IDS, _MASK, _IDS])
        self._logits = jit.to_static(model.logits, [_IDS, _MASK, _IDS])
        self._vectors = jit.to_static(self._pool, [_IDS, _MASK, _IDS, _MASK])
        self.eval()

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: Name,
        precision: str = "float32",
        threads: int | None = None,
        device: str | None = None,
        *,
        tokenizer: Name | None = None,
        task: str | None = None,
        labels: Name | Sequence[str] | Mapping[Any, Any] | None = None,
        pooling: str | None = None,
        normalize: bool | None = None,
        max_length: int | None = None,
        prefix: str | None = None,
        revision: str | None = None,
    ) -> Self:
        """Load a checkpoint's folder, a Hugging Face model by name, or a Paddle export.

        Each keyword-only option defaults to what the model's own files say. `labels` is their
        names, a map between those and their numbers, or a file of either. `revision` is a commit,
        tag or branch on the Hub.
        """
        if precision not in PRECISIONS:
            raise UnsupportedError(
                f"precision {precision!r} is not available. Use one of {PRECISIONS}."
            )
        target = device_at(device)
        # An accelerator holds the whole model in 16 bits. The CPU rounds only what it multiplies.
        is_cast = precision == "float16" or (precision == "bfloat16" and not target.is_host)
        require_precision(products := Precision("float32" if is_cast else precision), target)
        if threads is not None and threads < 1:
            raise DataError(f"threads is {threads}. Give 1 or more, or None for every usable CPU.")
        asked = None if task is None else as_task(task)
        source = labels if isinstance(labels, str | os.PathLike) else "labels"
        names = read_labels(Path(labels)) if isinstance(labels, str | os.PathLike) else labels

        with changed("device", device_at("cpu")):
            model, splitter, recipe = load(name_or_folder, tokenizer, asked, pooling, revision)
            head = load_head(recipe, model, pooling, normalize)
            if is_cast:
                _as_checkpoint(model, "change its precision").astype(precision)
        batcher = Batcher(splitter, recipe, model.limits, max_length, prefix) if splitter else None
        if batcher and batcher.skipped and head and "cls" in head.poolings:
            raise ModelError(
                f"{recipe.encoder_files.folder}: include_prompt is false, which has no settled "
                "meaning for cls pooling. Use --pooling mean, or --prefix ''."
            )
        encoder = cls(model, head, batcher, threads or usable_cpus(), products).to(target.name)
        encoder._companions = recipe.companions()
        if names is not None:
            if not (found := encoder._require_task()).has_labels:
                raise DataError(f"{source}: the task {found} has no labels. Leave out --labels.")
            model.labels = checked_labels(names, len(model.labels), source)
        return encoder

    @property
    def dimension(self) -> int:
        """The length of a vector from `embed`."""
        return self._require_pooling().width

    @property
    def task(self) -> str | None:
        """What `predict` does, or None if the model has no head or its purpose is not known."""
        return self.model.task and self.model.task.value

    @property
    def labels(self) -> list[str]:
        return list(self.model.labels)

    @property
    def unused_weights(self) -> list[str]:
        """Those of the checkpoint that the model has no place for."""
        return list(self.model.unused_weights)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
    ) -> Tensor:
        """The head's logits or, with no head, the hidden states. Padded rows are zero."""
        self._require_float32("train it or call it as a layer")
        if attention_mask is None:
            attention_mask = input_ids != self.model.padding_id
        segments = ops.zeros_like(input_ids) if token_type_ids is None else token_type_ids
        run = self.model.logits if self.model.task else self.model.hidden_states
        return run(input_ids, attention_mask.astype("bool"), segments)

    def hidden_states(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike,
        token_type_ids: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """The last layer's output, [batch, length, hidden], with zeros wherever the mask is 0."""
        if not self.model.width:
            raise ModelError(f"{self.model.path}: it gives no hidden states. Export the encoder.")
        arrays = checked_inputs(self.model.limits, input_ids, attention_mask, token_type_ids)
        if arrays[0].size == 0:
            return np.zeros((*arrays[0].shape, self.model.width), np.float32)
        return self._run(self._hidden_states, *arrays)

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """One vector per text, in input order: [texts, dimension]."""
        parts = [part.vectors for part in self.stream(texts)]
        return np.concatenate(parts) if parts else np.zeros((0, self.dimension), np.float32)

    def stream(self, texts: Iterable[str]) -> Iterator[Embedded]:
        """Like `embed`, a batch at a time, so that memory does not grow with the input."""
        self._require_pooling()
        batcher = self._require_batcher()
        rows = (batcher.row(number, *item) for number, item in numbered(texts, counts=(1,)))
        yield from self._embedded(rows)

    def predict(
        self, texts: Texts, pairs: Iterable[str] | None = None, *, answer_tokens: int | None = None
    ) -> list[decoding.Result]:
        """The head's result for each text, or pair of texts, in input order.

        For `answer`, a pair is a question and its passage, and no answer has over `answer_tokens`.
        """
        return [x.result for x in self.predictions(texts, pairs, answer_tokens=answer_tokens)]

    def predictions(
        self, texts: Texts, pairs: Iterable[str] | None = None, *, answer_tokens: int | None = None
    ) -> Iterator[Predicted]:
        """Like `predict`, one at a time, so that memory does not grow with the input."""
        task, batcher = self._checked_task(answer_tokens), self._require_batcher()
        items = numbered(texts, pairs, task.text_counts, f"the task {task}")
        rows = chain.from_iterable(batcher.rows_for(task, number, *item) for number, item in items)
        yield from self._decoded(self._scored(rows), answer_tokens)

    def tokenize(self, texts: Texts, pairs: Iterable[str] | None = None) -> dict[str, Tensor]:
        """One padded batch, as the keyword arguments of `forward`."""
        batcher = self._require_batcher()
        batch = batcher.padded([batcher.row(number, *x) for number, x in numbered(texts, pairs)])
        arrays = batch.ids, batch.mask.astype(np.int64), batch.segments
        names = "input_ids", "attention_mask", "token_type_ids"
        with changed("device", self._home):
            return dict(zip(names, map(to_tensor, arrays), strict=True))

    def add_head(self, task: str, labels: Sequence[str] | None = None) -> Self:
        """Put a new, untrained head in place of any that the model has."""
        self._require_float32("give it another head")
        model, kind = _as_checkpoint(self.model, "take another head"), as_task(task)
        if kind.has_labels == (labels is None) or isinstance(labels, str):
            remedy = "Give a list of their names" if kind.has_labels else "Leave them out"
            raise DataError(f"the task {kind} cannot have the labels {labels!r}. {remedy}.")
        unnamed = ["start", "end"] if kind is Task.ANSWER else ["score"]
        with changed("device", self._home):
            model.set_head(
                kind, unnamed if labels is None else checked_labels(labels, None, "labels")
            )
        model.astype(model.bert.embeddings.word.weight.dtype).train(self.training)
        return self

    def save_pretrained(self, folder: Name) -> None:
        """Write a folder that `from_pretrained` and transformers both load."""
        model = _as_checkpoint(self.model, "be saved as a checkpoint")
        self._require_float32("save it")
        contents = {name: path.read_bytes() for name, path in self._companions.items()}
        if self._batcher:
            contents |= self._batcher.tokenizer.contents()
        save_checkpoint(model, Path(folder).expanduser(), contents)

    def _pool(self, ids: Tensor, mask: Tensor, segments: Tensor, counted: Tensor) -> Tensor:
        head = self._require_pooling()
        run = self.model.pooled if head.poolings == ("pooler",) else self.model.hidden_states
        return head.forward(run(ids, mask, segments), counted)

    def _embedded(self, rows: Iterable[Row]) -> Iterator[Embedded]:
        for batch in self._batches(rows):
            vectors = self._run(self._vectors, batch.ids, batch.mask, batch.segments, batch.pooled)
            yield Embedded(vectors[: len(batch.rows)], sum(row.truncated for row in batch.rows))

    def _checked_task(self, answer_tokens: int | None) -> Task:
        task = self._require_task()
        if answer_tokens is not None and (task is not Task.ANSWER or answer_tokens < 1):
            raise DataError("--answer-tokens is for the task answer, and must be 1 or more.")
        if task.is_by_token and self._require_batcher().prefix:
            raise DataError(f"the task {task} takes no prefix, which would shift its offsets.")
        return task

    def _decoded(self, scored: Iterable[Scored], answer_tokens: int | None) -> Iterator[Predicted]:
        task, labels = self._require_task(), self.model.labels
        for _, group in groupby(scored, lambda each: each[0].number):
            [(row, logits), *_] = parts = list(group)
            windows = [(each.window, values) for each, values in parts if each.window]
            if task is Task.TAG:
                result = decoding.spans(labels, windows)
            elif task is Task.ANSWER:
                result = decoding.answer(windows, answer_tokens or ANSWER_TOKENS)
            else:
                result = decoding.of_text(task, labels, logits)
            yield Predicted(result, row.truncated)

    def _scored(self, rows: Iterable[Row]) -> Iterator[Scored]:
        for batch in self._batches(rows):
            logits = self._run(self._logits, batch.ids, batch.mask, batch.segments)
            if np.isnan(logits).any():
                raise NonFiniteError(
                    f"{self.model.path}: the scores near text {batch.rows[0].number} are NaN. "
                    "Check the weights, or run the model in float32."
                )
            yield from zip(batch.rows, logits, strict=False)

    def _batches(self, rows: Iterable[Row]) -> Iterator[Batch]:
        return self._require_batcher().batches(rows, self._budget)

    @property
    def _budget(self) -> int:
        """The real tokens in a batch."""
        return TOKENS_FOR_GPU if self._home.has_groups else TOKENS_PER_THREAD * self._threads

    def _run(self, function: jit.StaticFunction, *arrays: NDArray[Any]) -> NDArray[np.float32]:
        """Without dropout, even in the midst of training."""
        if was_training := self.training:
            self.eval()
        try:
            with (
                no_grad(),
                limit(self._threads),
                changed("device", self._home),
                changed("precision", self._precision),
            ):
                result: Tensor = function(*map(shared_tensor, arrays))
        finally:
            if was_training:
                self.train()
        return result.array.read()  # Nothing else has this memory, so it needs no copy.

    @property
    def _home(self) -> Device:
        """Every call asks, so the layers are searched again only after one may have changed."""
        if self._first_weight[0] is not (latest := Edits.latest):
            vars(self)["_first_weight"] = latest, self.model.first_weight
        return self._first_weight[1]._device

    def _require_float32(self, purpose: str) -> None:
        if self._precision is not Precision.FLOAT32:
            raise UnsupportedError(
                f"{self.model.path}: running in {self._precision} rounds the weights for good. "
                f"Load the model in float32 to {purpose}."
            )

    def _require_task(self) -> Task:
        if self.model.task is None:
            raise ModelError(f"{self.model.path}: {self.model.why_no_task}")
        return self.model.task

    def _require_pooling(self) -> Head:
        if self.pooling is None:
            raise ModelError(f"{self.model.path}: it gives no vectors. Export the bare encoder.")
        return self.pooling

    def _require_batcher(self) -> Batcher:
        if self._batcher is None:
            raise ModelError(
                f"{self.model.path.parent}: there is no tokenizer.json or vocab.txt, so texts "
                "cannot be tokenised. Name the tokeniser's folder with --tokenizer."
            )
        return self._batcher

    def __str__(self) -> str:
        return self.describe(vectors=not self.model.task)

    def describe(self, *, vectors: bool) -> str:
        """The model and the choices in force for `embed`, or else for `predict`, a line each."""
        lines = [f"model: {self.model}"]
        if not vectors:
            task = self._require_task()
            shown = ", ".join(self.labels[:5]) + ", ..." * (len(self.labels) > 5)
            lines.append(
                f"task: {task}" + f"; {len(self.labels)} labels: {shown}" * task.has_labels
            )
        elif self.pooling:
            lines.append(f"vectors: {self.dimension} values; {self.pooling}")
        if self._batcher:
            lines.append(f"max length: {self._batcher.max_length} tokens")
            if self._batcher.prefix:
                unpooled = ", left out of pooling" if self._batcher.skipped else ""
                lines.append(f"prefix: {self._batcher.prefix!r}{unpooled}")
        if self._precision is not Precision.FLOAT32:
            lines.append(f"precision: {self._precision}")
        device = self._home
        where = f"threads: {self._threads}" if device.is_host else f"device: {device.name}"
        return "\n".join([*lines, where])


def _as_checkpoint(model: Model, purpose: str) -> Checkpoint:
    if not isinstance(model, Checkpoint):
        raise UnsupportedError(
            f"{model.path}: an export cannot {purpose}. Load the checkpoint that it was made from."
        )
    return model
