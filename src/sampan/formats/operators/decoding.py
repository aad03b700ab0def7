"""Operators that turn scores into labels. Their steps are small and many, so NumPy takes them."""

import numpy as np

from sampan import ops
from sampan.core.dtype import HostArray, int64
from sampan.core.errors import DataError, IndexRangeError
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.operators.declaration import declare
from sampan.formats.operators.sequences import pad, unpad
from sampan.formats.operators.values import Ragged


def _best_paths(
    emissions: Tensor, lengths: Tensor, moves: HostArray, first: HostArray, last: HostArray
) -> tuple[HostArray, HostArray]:
    """Viterbi's algorithm: each sequence's best score, and its tags, with zeros after its end.

    `moves[a, b]` scores tag b after tag a, and `first` and `last` score a path's two ends.
    """
    scores, counts = emissions.astype(emissions.dtype.wide).numpy(), lengths.numpy().ravel()
    batch, steps, _ = scores.shape
    if counts.shape != (batch,) or np.any((counts < 0) | (counts > steps)):
        raise DataError(f"got the lengths {counts} for {emissions.spec}. Check the feed.")
    totals, origins = scores[:, 0] + first, []
    for time in range(1, steps):
        options = totals[:, :, None] + moves
        origins.append(options.argmax(1))
        totals = np.where((time < counts)[:, None], options.max(1) + scores[:, time], totals)
    totals = totals + last
    paths, tags = np.zeros((batch, steps), np.int64), totals.argmax(1)
    for time in reversed(range(steps)):
        paths[:, time] = np.where(time < counts, tags, 0)
        if time:
            tags = np.where(time < counts, origins[time - 1][np.arange(batch), tags], tags)
    return totals.max(1), paths


@declare("viterbi_decode", "Input, Transition, Length; include_bos_eos_tag -> Scores, Path")
def viterbi_decode(
    emissions: Tensor, transitions: Tensor, lengths: Tensor, has_ends: bool = True
) -> tuple[Tensor, Tensor]:
    """With `has_ends`, the last two rows of the transitions score the last tag and the first."""
    moves = transitions.numpy()
    last, first = moves[-2:] if has_ends else np.zeros((2, 1), moves.dtype)
    scores, paths = _best_paths(emissions, lengths, moves, first, last)
    return to_tensor(scores, emissions.dtype), to_tensor(paths[:, : int(lengths.max())])


@declare("crf_decoding", "Emission:ragged, Transition, Length -> ViterbiPath")
def crf_decoding(emissions: Ragged, transitions: Tensor, lengths: Tensor | None) -> Ragged:
    """Two rows before the transitions score the first tag and the last."""
    if lengths is None:
        (padded, _), (lengths, _) = pad(emissions, ops.zeros([1], emissions.rows.dtype))
        return unpad(crf_decoding(Ragged(padded, None), transitions, lengths).rows, lengths)
    table = transitions.numpy()
    return Ragged(to_tensor(_best_paths(emissions.rows, lengths, table[2:], *table[:2])[1]), None)


@declare("gather_tree", "Ids, Parents")
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The tokens of each final beam, from those of each step. All are [time, batch, beam]."""
    tokens, links = ids.numpy().copy(), parents.numpy()
    if np.any((links < 0) | (links >= links.shape[2])):
        raise IndexRangeError(f"got a parent that is none of {links.shape[2]} beams.")
    beams = np.broadcast_to(np.arange(links.shape[2]), links.shape[1:])
    for time in reversed(range(len(tokens))):
        tokens[time] = np.take_along_axis(tokens[time], beams, 1)
        beams = np.take_along_axis(links[time], beams, 1)
    return to_tensor(tokens)


@declare(
    "ctc_align",
    "Input:ragged, InputLength; blank, merge_repeated, padding_value -> Output, OutputLength",
)
def ctc_align(
    x: Ragged, lengths: Tensor | None, blank: int = 0, merges: bool = True, filler: int = 0
) -> tuple[Ragged, Ragged]:
    """Each sequence without its blanks, and if it `merges` with one of each run of tokens."""
    if lengths is None:
        (padded, _), (lengths, _) = pad(x, ops.zeros([1], x.rows.dtype))
        (kept, _), counts = ctc_align(Ragged(padded.flatten(1), None), lengths, blank, merges)
        rows, offsets = unpad(kept, counts.rows.astype(int64))
        # With nothing left of any sequence, Paddle gives one token that is none.
        return Ragged(rows if rows.shape[0] else ops.full([1, 1], -1, rows.dtype), offsets), counts
    tokens = x.rows.numpy()
    places = np.arange(tokens.shape[1])
    stays = (tokens != blank) & (places < lengths.numpy().reshape(-1, 1))
    if merges:
        stays[:, 1:] &= tokens[:, 1:] != tokens[:, :-1]
    result, sizes = np.full_like(tokens, filler), stays.sum(1, keepdims=True)
    result[places < sizes] = tokens[stays]
    return Ragged(to_tensor(result), None), Ragged(to_tensor(sizes, x.rows.dtype), None)
