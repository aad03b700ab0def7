"""Texts to batches of token ids, in input order and under a token budget."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sampan.core.errors import DataError, ModelError
from sampan.text.config import EncoderConfig
from sampan.text.recipe import Recipe
from sampan.text.tokenizer import Tokenizer

# Padding is never computed, so texts need no sorting. It still takes room in the input and in
# the hidden states, which this bounds when one long text sits among very short ones.
PADDED_PER_REAL_TOKEN = 4


@dataclass(frozen=True)
class Batch:
    ids: NDArray[np.int64]  # [texts, longest], padded on the right.
    mask: NDArray[np.bool_]
    counted: NDArray[np.bool_]  # The tokens that pooling reads.
    truncated: int


class Batcher:
    """Prefixes, tokenises and truncates as the recipe says, unless told otherwise."""

    def __init__(
        self, recipe: Recipe, config: EncoderConfig, max_length: int | None, prefix: str | None
    ) -> None:
        self._folder, self._vocab_size = recipe.encoder_files.folder, config.vocab_size
        tokenizer = Tokenizer(recipe.encoder_files, lower_case=recipe.transformer.do_lower_case)
        self._tokenizer = tokenizer
        self.prefix = recipe.prefix if prefix is None else prefix

        positions = config.max_position_embeddings
        saved = recipe.transformer.max_seq_length or tokenizer.config.model_max_length or positions
        self.max_length = int(min(saved, positions)) if max_length is None else max_length
        prefix_length = len(self._encode(self.prefix, "the prefix", positions)[0])
        if self.max_length > positions:
            raise DataError(
                f"the maximum length is {self.max_length}, but the model has only {positions} "
                f"positions. Give --max-length {positions} or less."
            )
        if self.max_length <= prefix_length:
            raise DataError(
                f"the maximum length is {self.max_length}, but special tokens and the prefix alone "
                f"take {prefix_length}. Give a greater --max-length."
            )
        # The leading tokens that pooling leaves out: the prefix's, less its closing [SEP].
        self.skipped = prefix_length - 1 if self.prefix and not recipe.pooling.include_prompt else 0

    def batches(self, texts: Iterable[str], budget: int) -> Iterator[Batch]:
        """Each batch has at most `budget` real tokens, or else one text."""
        rows: list[list[int]] = []
        tokens = longest = truncated = 0
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise DataError(f"text {number} is {text!r:.60}, not a str. Give only strings.")
            ids, cut = self._encode(self.prefix + text, f"text {number}", self.max_length)
            padded = (len(rows) + 1) * max(longest, len(ids))
            if rows and (tokens + len(ids) > budget or padded > PADDED_PER_REAL_TOKEN * budget):
                yield self._pad(rows, truncated)
                rows, tokens, longest, truncated = [], 0, 0, 0
            rows.append(ids)
            tokens, longest, truncated = tokens + len(ids), max(longest, len(ids)), truncated + cut
        if rows:
            yield self._pad(rows, truncated)

    def _encode(self, text: str, what: str, max_length: int) -> tuple[list[int], bool]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise DataError(f"{what} is not valid Unicode ({error}). Decode it as UTF-8.") from None
        ids, cut = self._tokenizer.encode(text, max_length)
        if max(ids, default=0) >= self._vocab_size:
            raise ModelError(
                f"{self._folder}: the tokeniser gives {what} the token id {max(ids)}, outside the "
                f"model's vocabulary of {self._vocab_size}. Use the model's own tokeniser files."
            )
        return ids, cut

    def _pad(self, rows: list[list[int]], truncated: int) -> Batch:
        lengths = np.array([len(row) for row in rows])
        positions = np.arange(max(lengths.max(), 1))
        mask = positions < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = [token for row in rows for token in row]
        return Batch(ids, mask, mask & (positions >= self.skipped), truncated)
