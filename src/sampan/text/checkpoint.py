"""An encoder and its head as layers of our own, filled from a checkpoint's weights."""

import logging
from collections.abc import Iterator, Sequence

from sampan import nn, ops
from sampan.core.errors import DataError, ModelError
from sampan.core.tensor import Tensor
from sampan.text.config import EncoderConfig
from sampan.text.files import ModelFiles
from sampan.text.head import Dense
from sampan.text.model import Limits, Model
from sampan.text.naming import PADDLENLP, TRANSFORMERS, Naming
from sampan.text.network import Bert, Widths
from sampan.text.paddlenlp import as_paddlenlp_runs_it
from sampan.text.tasks import Task, declared_tasks, saved_labels, usual_task
from sampan.text.weights import Weights

POOLER = "pooler.dense"
LISTED_WEIGHTS = 4
Named = Iterator[tuple[nn.Layer, list[str]]]  # A layer, and the stored ones that are joined in it.

_log = logging.getLogger(__name__)


class Checkpoint(Model):
    pooler: Dense | None
    summary: Dense | None
    output: nn.Linear | None

    def __init__(self, files: ModelFiles, config: EncoderConfig, task: Task | None) -> None:
        super().__init__()
        weights = Weights(files)
        self.is_paddles = any(".self_attn.q_proj." in name for name in weights.unread)
        naming = PADDLENLP if self.is_paddles else TRANSFORMERS[config.model_type]
        self.config = config = as_paddlenlp_runs_it(config, files) if self.is_paddles else config
        self.path, self.padding_id, self.width = weights.path, config.padding_id, config.hidden_size
        self.limits = Limits(config.vocab_size, config.longest, config.type_vocab_size)
        self.labels, self.pooled_width = [], None
        self.pooler = self.summary = self.output = None

        blocks = range(config.num_hidden_layers)
        with nn.initializer.skipped():
            self.bert = Bert(config, [_widths(config, weights, naming, x) for x in blocks])
            if f"{POOLER}.weight" in weights.unread:
                self._add_pooler()
            if task := self._choose_task(weights, naming, task):
                count = weights.outputs(_output_name(naming, task), naming.is_flipped)
                self.set_head(task, saved_labels(config, count))
        for layer, sources in (*self.encoder_layers(naming), *self.head_layers(naming)):
            weights.fill(layer, *sources, is_flipped=naming.is_flipped)
        if self.is_paddles and config.model_type == "ernie":
            # Paddle gives zeros for the padding's id, whatever its row holds.
            self.bert.embeddings.word.weight.detach()[config.padding_id].zero_()

        self.unused_weights = sorted(weights.unread)
        if unused := self.unused_weights:
            listed = ", ".join(unused[:LISTED_WEIGHTS]) + ", ..." * (len(unused) > LISTED_WEIGHTS)
            _log.warning("%s: %d of its weights are not used: %s", self.path, len(unused), listed)

    def _choose_task(self, weights: Weights, naming: Naming, asked: Task | None) -> Task | None:
        counts = {
            task: weights.outputs(name, naming.is_flipped)
            for task in Task
            if f"{(name := _output_name(naming, task))}.weight" in weights.unread
        }
        declared = declared_tasks(self.config)
        if declared and declared[0] not in counts:
            weights.outputs(_output_name(naming, declared[0]), naming.is_flipped)  # It is missing.
        served = [x for x, count in counts.items() if x.fits(count) and x in (declared or Task)]
        choices = " or ".join(served)
        self.why_no_task = (
            f"its files do not say what its head is for. Give --task {choices}."
            if served
            else "it has no head for a task. Use a fine-tuned model, or call add_head and train it."
        )
        if "linear_start.weight" in weights.unread:
            self.why_no_task = (
                "its head is UIE's, which is not decoded. Use its export in the predictor."
            )
        if asked and asked not in served:
            why = f"its head serves {choices}, not {asked}. Change --task."
            raise ModelError(f"{self.path}: {why if served else self.why_no_task}")
        if asked or not served or not (declared or len(served) == 1):
            return asked
        return served[0] if served[0].is_by_token else usual_task(self.config, counts[served[0]])

    def _add_pooler(self) -> None:
        self.pooled_width = width = self.config.hidden_size
        activation = nn.Tanh() if self.config.pool_act == "tanh" else None
        self.pooler = Dense(width, width, activation, bias=True)

    def set_head(self, task: Task, labels: Sequence[str]) -> None:
        """A new head, with an output for each label."""
        config, width = self.config, self.config.hidden_size
        if not task.fits(len(labels)):
            raise DataError(f"a head for {task} cannot have {len(labels)} outputs. Change labels.")
        self.task, self.labels, self.summary = task, list(labels), None
        if not task.is_by_token and TRANSFORMERS[config.model_type].summary:
            activation = nn.ReLU() if config.model_type == "distilbert" else nn.Tanh()
            self.summary = Dense(width, width, activation, bias=True)
        elif not task.is_by_token and self.pooler is None:
            self._add_pooler()
        dropout = config.classifier_dropout
        self.dropout = nn.Dropout(config.hidden_dropout_prob if dropout is None else dropout)
        self.output = nn.Linear(width, len(labels), nn.initializer.Normal(0, 0.02))

    def encoder_layers(self, naming: Naming) -> Named:
        embeddings = self.bert.embeddings
        # The largest tensor goes first, so that its passing copies do not add to the peak.
        for table, name in (
            (embeddings.word, "embeddings.word_embeddings"),
            (embeddings.segment, "embeddings.token_type_embeddings"),
            (embeddings.position, "embeddings.position_embeddings"),
            (embeddings.task, "embeddings.task_type_embeddings"),
            (embeddings.norm, naming.embedding_norm),
            (self.bert.distance and self.bert.distance.table, "encoder.relative_attention_bias"),
            (self.pooler and self.pooler.linear, POOLER),
        ):
            if isinstance(table, nn.Layer):
                yield table, [name]
        for number, block in enumerate(self.bert.blocks):
            start = f"{naming.block}.{number}."
            yield block.attention.qkv, [start + name for name in naming.projections]
            for layer, name in (
                (block.attention.output, naming.attention_output),
                (block.attention_norm, naming.attention_norm),
                (block.widen, naming.widen),
                (block.narrow, naming.narrow),
                (block.output_norm, naming.output_norm),
            ):
                yield layer, [start + name]

    def head_layers(self, naming: Naming) -> Named:
        if self.summary and naming.summary:
            yield self.summary.linear, [naming.summary]
        if self.output and self.task:
            yield self.output, [_output_name(naming, self.task)]

    def hidden_states(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        hidden: Tensor = self.bert(ids, mask, segments)
        return hidden

    def pooled(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        return _through(self.pooler, self.bert(ids, mask, segments)[:, 0])

    def logits(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        assert self.task
        hidden = self.bert(ids, mask, segments)
        if self.task.is_by_token:
            return ops.where(mask[:, :, None], _through(self.output, self.dropout(hidden)), 0.0)
        summary = _through(self.summary or self.pooler, hidden[:, 0])
        return _through(self.output, self.dropout(summary))

    def __str__(self) -> str:
        config, dtype = self.config, self.bert.embeddings.word.weight.dtype
        size = f"{config.num_hidden_layers} layers of width {config.hidden_size}"
        return f"{config.model_type}, {size}, {dtype}"


def _through(layer: nn.Layer | None, x: Tensor) -> Tensor:
    assert layer
    result: Tensor = layer(x.astype(layer.parameters()[0].dtype))
    return result.astype("float32")


def _output_name(naming: Naming, task: Task) -> str:
    return {Task.TAG: naming.tagger, Task.ANSWER: naming.answerer}.get(task, naming.classifier)


def _widths(config: EncoderConfig, weights: Weights, naming: Naming, block: int) -> Widths:
    """Pruning takes away whole heads, and columns of the feed-forward network with them."""
    query = f"{naming.block}.{block}.{naming.projections[0]}"
    width, heads = weights.outputs(query, naming.is_flipped), config.num_attention_heads
    # A count that does not divide the model's width is what is left after pruning.
    size = config.head_dim or (width if config.hidden_size % heads else config.hidden_size) // heads
    left = heads - len(set((config.pruned_heads or {}).get(block, ())))
    if not size or not width or width % size or width > left * size:
        raise ModelError(
            f"{weights.path}: {query!r} has {width} outputs, which do not divide into {left} heads "
            f"at width {config.hidden_size}. Check num_attention_heads and pruned_heads."
        )
    if width < left * size and not block:
        message = (
            "%s: attention has %d outputs, which are read as %d heads of %d. Set head_dim if not."
        )
        _log.warning(message, weights.path, width, width // size, size)
    if width == config.hidden_size:
        return Widths(width // size, size, config.intermediate_size)
    inner = weights.outputs(f"{naming.block}.{block}.{naming.widen}", naming.is_flipped)
    return Widths(width // size, size, min(inner, config.intermediate_size))
