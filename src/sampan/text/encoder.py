"""A pretrained encoder, ready to run."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan import jit
from sampan.core.errors import DataError, ModelError, UnsupportedError
from sampan.core.mode import changed, no_grad
from sampan.core.place import device_at
from sampan.core.system import usable_cpus
from sampan.core.tensor import Tensor, shared_tensor
from sampan.runtime.threads import limit
from sampan.static import InputSpec
from sampan.text.batches import Batcher
from sampan.text.config import EncoderConfig
from sampan.text.files import locate
from sampan.text.head import Head
from sampan.text.inputs import checked_inputs
from sampan.text.loading import choose_poolings, load_head, load_network
from sampan.text.network import Bert
from sampan.text.recipe import read_recipe
from sampan.text.weights import Weights

# Enough rows to keep each thread's matmul tiles busy, yet a BERT-base batch ends in about a
# second, which is how long Ctrl-C waits.
TOKENS_PER_THREAD = 512
TOKENS_FOR_GPU = 1 << 14
PRECISIONS = ("float32", "float16")

_IDS, _MASK = InputSpec([None, None], "int64"), InputSpec([None, None], "bool")


class Embedded(NamedTuple):
    """The vectors of some consecutive texts, and how many of those texts were truncated."""

    vectors: NDArray[np.float32]
    truncated: int


class Encoder:
    """A BERT or ERNIE with its tokeniser and pooling. Several threads may call one at once."""

    def __init__(
        self, folder: Path, network: Bert, head: Head, batcher: Batcher | None, threads: int
    ) -> None:
        def vectors(ids: Tensor, mask: Tensor, segments: Tensor, counted: Tensor) -> Tensor:
            return head.forward(network(ids, mask, segments), counted)

        self._folder, self._config = folder, network.config
        self._device, self._precision = (word := network.embeddings.word.weight)._device, word.dtype
        self._head, self._batcher, self._threads = head, batcher, threads
        self._hidden_states = jit.to_static(network.forward, [_IDS, _MASK, _IDS])
        self._vectors = jit.to_static(vectors, [_IDS, _MASK, _IDS, _MASK])

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        precision: str = "float32",
        threads: int | None = None,
        device: str | None = None,
        *,
        pooling: str | None = None,
        normalize: bool | None = None,
        max_length: int | None = None,
        prefix: str | None = None,
    ) -> Self:
        """Load a folder, or a Hugging Face model by name.

        The keyword-only options change `embed`. Each defaults to what the model's
        sentence-transformers files say.
        """
        if precision not in PRECISIONS:
            raise UnsupportedError(
                f"precision {precision!r} is not available. Use one of {PRECISIONS}."
            )
        target = device_at(device)
        if threads is not None and threads < 1:
            raise DataError(f"threads is {threads}. Give 1 or more, or None for every usable CPU.")

        # Small files come first, so that a model is refused before its weights are downloaded.
        recipe = read_recipe(locate(name_or_folder))
        files = recipe.encoder_files
        config = files.read("config.json", EncoderConfig)
        poolings = choose_poolings(recipe, pooling)
        has_tokenizer = files.find("tokenizer.json") or files.find("vocab.txt")
        batcher = Batcher(recipe, config, max_length, prefix) if has_tokenizer else None
        if batcher and batcher.skipped and "cls" in poolings:
            raise ModelError(
                f"{files.folder}: include_prompt is false, which has no settled meaning for cls "
                "pooling. Use --pooling mean, or --prefix ''."
            )
        weights = Weights(files)
        with changed("device", device_at("cpu")):
            head = load_head(recipe, weights, poolings, config.hidden_size, normalize)
            network = load_network(config, weights).astype(precision)
        head, network = head.to(target.name), network.to(target.name)
        return cls(files.folder, network, head, batcher, threads or usable_cpus())

    @property
    def dimension(self) -> int:
        """The length of a vector from `embed`."""
        return self._head.width

    def hidden_states(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike,
        token_type_ids: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """The last layer's output, [batch, length, hidden], with zeros wherever the mask is 0."""
        ids, mask, segments = checked_inputs(
            self._config, input_ids, attention_mask, token_type_ids
        )
        if ids.size == 0:
            return np.zeros((*ids.shape, self._config.hidden_size), np.float32)
        return self._run(self._hidden_states, ids, mask, segments)

    def embed(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """One vector per text, in input order: [texts, dimension]."""
        parts = [part.vectors for part in self.stream(texts)]
        return np.concatenate(parts) if parts else np.zeros((0, self.dimension), np.float32)

    def stream(self, texts: Iterable[str]) -> Iterator[Embedded]:
        """Like `embed`, a batch at a time, so that memory does not grow with the input."""
        if isinstance(texts, str):
            raise DataError("texts is one str, which would be read as letters. Give [text].")
        if self._batcher is None:
            raise ModelError(
                f"{self._folder}: there is no tokenizer.json or vocab.txt, so texts cannot be "
                "tokenised. Add the model's tokeniser files."
            )
        tokens = TOKENS_FOR_GPU if self._device.has_groups else TOKENS_PER_THREAD * self._threads
        for batch in self._batcher.batches(texts, tokens):
            inputs = batch.ids, batch.mask, np.zeros_like(batch.ids), batch.counted
            yield Embedded(self._run(self._vectors, *inputs), batch.truncated)

    def _run(
        self, function: jit.StaticFunction, *arrays: NDArray[np.generic]
    ) -> NDArray[np.float32]:
        with no_grad(), limit(self._threads), changed("device", self._device):
            result: Tensor = function(*map(shared_tensor, arrays))
        return result.array.read()  # Nothing else has this memory, so it needs no copy.

    def __str__(self) -> str:
        """The model and the choices in force, a line each."""
        config = self._config
        lines = [
            f"model: {config.model_type}, {config.num_hidden_layers} layers of width "
            f"{config.hidden_size}, {self._precision}",
            f"vectors: {self.dimension} values; {self._head}",
        ]
        if self._batcher:
            lines.append(f"max length: {self._batcher.max_length} tokens")
            if self._batcher.prefix:
                unpooled = ", left out of pooling" if self._batcher.skipped else ""
                lines.append(f"prefix: {self._batcher.prefix!r}{unpooled}")
        where = (
            f"threads: {self._threads}" if self._device.is_host else f"device: {self._device.name}"
        )
        return "\n".join([*lines, where])
