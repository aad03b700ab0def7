"""Texts to batches of token ids, in input order and under a token budget."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan.core.errors import DataError, ModelError
from sampan.text.model import Limits
from sampan.text.recipe import Recipe
from sampan.text.tasks import Task
from sampan.text.tokenizer import Tokenizer, Tokens

# Padding is never computed, so texts need no sorting. It still takes room in the input and in
# the hidden states, which this bounds when one long text sits among very short ones.
PADDED_PER_REAL_TOKEN = 4
# What question answering is usually trained with.
ANSWER_WINDOW, OVERLAP = 384, 128


class Window(NamedTuple):
    """`length` of a text's tokens from `first` on, which lie in their row from `at` on."""

    tokens: Tokens
    first: int
    length: int
    at: int


class Row(NamedTuple):
    number: int  # Of its text, from 1.
    ids: list[int]
    segments: list[int]
    truncated: bool
    window: Window | None = None
    skipped: int = 0  # The leading tokens that pooling leaves out.


@dataclass(frozen=True)
class Batch:
    """Arrays are padded on the right. For an export of one batch size, the last row repeats."""

    rows: Sequence[Row]
    ids: NDArray[np.int64]
    mask: NDArray[np.bool_]
    segments: NDArray[np.int64]

    @property
    def pooled(self) -> NDArray[np.bool_]:
        """The tokens that pooling counts."""
        counted = self.mask.copy()
        for place, row in enumerate(self.rows):
            if row.skipped:
                counted[place, : row.skipped] = False
        return counted


class Batcher:
    """Prefixes, tokenises and truncates as the recipe says, unless told otherwise."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        recipe: Recipe,
        limits: Limits,
        max_length: int | None,
        prefix: str | None,
    ) -> None:
        self.tokenizer, self.recipe, self._limits = tokenizer, recipe, limits
        self._given_length = max_length
        self.cuts_left = tokenizer.config.truncation_side == "left"
        self.prefix = recipe.prefix if prefix is None else prefix

        positions = limits.positions
        saved = recipe.transformer.max_seq_length or tokenizer.config.model_max_length or positions
        self.max_length = int(min(saved, positions)) if max_length is None else max_length
        self._answer_window = max_length or min(self.max_length, ANSWER_WINDOW)
        prefix_length = len(self._split(self.prefix, "the prefix").ids) + tokenizer.specials(1)
        if self.max_length > positions:
            raise DataError(
                f"the maximum length is {self.max_length}, but the model has only {positions} "
                f"positions. Give --max-length {positions} or less."
            )
        self._require_room(self.max_length - prefix_length)
        # The leading tokens that pooling leaves out: the prefix's, less its closing [SEP].
        self.skipped = prefix_length - 1 if self.prefix and not recipe.pooling.include_prompt else 0

    def varied(self, prefix: str | None, cuts_left: bool | None) -> "Batcher":
        """One that differs in those that are not None."""
        prefix = self.prefix if prefix is None else prefix
        other = Batcher(self.tokenizer, self.recipe, self._limits, self._given_length, prefix)
        other.cuts_left = self.cuts_left if cuts_left is None else cuts_left
        return other

    def row(self, number: int, *texts: str) -> Row:
        """A text or a pair, cut to fit. Of a pair, the longer loses tokens first."""
        room = self.max_length - self.tokenizer.specials(len(texts))
        self._require_room(room + 1 - len(texts))
        tokens = [
            self._split(text, f"text {number}", "" if place else self.prefix, room)
            for place, text in enumerate(texts)
        ]
        parts, counts = [each.ids for each in tokens], [room]
        if len(parts) == 2:
            short = min(*map(len, parts), room // 2)
            # Of a text that was read only in part, the number of tokens is an estimate.
            first, second = (
                len(x.ids) * max(1, len(text) / max(1, len(x.text)))
                for x, text in zip(tokens, texts, strict=True)
            )
            counts = [short, room - short][:: 1 if first <= second else -1]
        kept = [
            part[max(len(part) - count, 0) :] if self.cuts_left else part[:count]
            for part, count in zip(parts, counts, strict=True)
        ]
        ids, segments, _ = self.tokenizer.framed(kept)
        return Row(number, ids, segments, truncated=kept != parts, skipped=self.skipped)

    def windows(self, number: int, *texts: str) -> Iterator[Row]:
        """Overlapping windows of the last text, each after the question if there is one."""
        *asked, tokens = (self._split(text, f"text {number}") for text in texts)
        room = self._answer_window if asked else self.max_length
        room -= self.tokenizer.specials(len(texts))
        self._require_room(room)
        question = [each.ids[: room // 2] for each in asked]
        truncated = question != [each.ids for each in asked]
        room -= sum(map(len, question))
        overlap = min(OVERLAP, room // 2)
        for first in range(0, max(len(tokens.ids) - overlap, 1), room - overlap):
            part = tokens.ids[first : first + room]
            ids, segments, at = self.tokenizer.framed([*question, part])
            yield Row(number, ids, segments, truncated, Window(tokens, first, len(part), at))

    def rows_for(self, task: Task, number: int, *texts: str) -> Iterable[Row]:
        return self.windows(number, *texts) if task.is_by_token else [self.row(number, *texts)]

    def batches(self, rows: Iterable[Row], budget: int) -> Iterator[Batch]:
        """Each batch has at most `budget` real tokens, or else one row."""
        taken: list[Row] = []
        tokens = longest = 0
        for row in rows:
            padded = (len(taken) + 1) * max(longest, len(row.ids))
            is_full = tokens + len(row.ids) > budget or padded > PADDED_PER_REAL_TOKEN * budget
            if taken and (len(taken) == self._limits.rows if self._limits.rows else is_full):
                yield self.padded(taken)
                taken, tokens, longest = [], 0, 0
            taken.append(row)
            tokens, longest = tokens + len(row.ids), max(longest, len(row.ids))
        if taken:
            yield self.padded(taken)

    def padded(self, rows: Sequence[Row]) -> Batch:
        filled = [*rows, *list(rows[-1:]) * ((self._limits.rows or 0) - len(rows))]
        lengths = np.array([len(row.ids) for row in filled], np.int64)
        mask = np.arange(self._limits.length or lengths.max(initial=1)) < lengths[:, None]
        ids = np.full(mask.shape, self.tokenizer.padding_id, np.int64)
        ids[mask] = [token for row in filled for token in row.ids]
        segments = np.zeros(mask.shape, np.int64)
        if self._limits.segments > 1:
            segments[mask] = [segment for row in filled for segment in row.segments]
        return Batch(rows, ids, mask, segments)

    def _require_room(self, room: int) -> None:
        if room < 1:
            raise DataError(
                f"the maximum length is {self.max_length}, but special tokens and the prefix alone "
                f"take {self.max_length - room}. Give a greater --max-length."
            )

    def _split(self, text: str, what: str, prefix: str = "", most: int | None = None) -> Tokens:
        """Beyond the `most` that will be kept, some tokens may be left out."""
        if not isinstance(text, str):
            raise DataError(f"{what} is {text!r:.60}, not a str. Give only strings.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise DataError(f"{what} is not valid Unicode ({error}). Decode it as UTF-8.") from None
        if most is None:
            tokens = self.tokenizer.split(prefix + text)
        else:
            tokens = self.tokenizer.leading(prefix + text, most, from_end=self.cuts_left)
        if (greatest := max(tokens.ids, default=0)) >= self._limits.vocabulary:
            raise ModelError(
                f"{self.tokenizer.folder}: the tokeniser gives {what} the token id {greatest}, "
                f"outside the model's vocabulary of {self._limits.vocabulary}. Use the model's own "
                "tokeniser files."
            )
        return tokens
