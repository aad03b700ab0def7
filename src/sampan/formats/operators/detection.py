"""Operators of the networks that find text and objects in an image."""

import math

import numpy as np

from sampan import ops
from sampan.core.dtype import HostArray, int32
from sampan.core.errors import DataError
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.operators.declaration import declare, unhonoured
from sampan.formats.operators.values import Ragged
from sampan.ops import warping


@declare(
    "deformable_conv deformable_conv_v1",
    "Input, Offset, Filter, Mask; strides, paddings, dilations, deformable_groups, groups, "
    "im2col_step -> Output",
)
def deformable_convolution(
    x: Tensor,
    shifts: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    parts: int = 1,
    groups: int = 1,
    images_at_once: int = 0,
) -> Tensor:
    """Each tap is moved (down, across) by `shifts`, alike for each of `parts` of the channels."""
    (batch, channels, *pixels), (outputs, _, *taps) = x.shape, weight.shape
    extent, count = shifts.shape[2:], taps[0] * taps[1]
    shifts = shifts.astype(x.dtype.wide).reshape([batch * parts, *taps, 2, *extent])
    places = []
    for axis, after in enumerate([[1], []]):
        tap = ops.arange(taps[axis]).reshape([-1, *after, 1, 1]) * dilations[axis]
        start = ops.arange(extent[axis]).reshape([-1, *after]) * strides[axis] - paddings[axis]
        place = shifts[:, :, :, axis] + (tap + start).astype(shifts.dtype)
        places.append((2 * place + 1) / pixels[axis] - 1)
    image = x.reshape([batch * parts, channels // parts, *pixels])
    read = warping.grid_sample(
        image, ops.stack(places[::-1], -1).flatten(1, 3), align_corners=False
    )
    area = extent[0] * extent[1]
    read = read.reshape([batch, parts, channels // parts, count, area])
    if mask is not None:
        read = read * mask.reshape([batch, parts, 1, count, area])
    columns = read.reshape([batch, groups, channels // groups * count, area])
    sums = weight.reshape([groups, outputs // groups, -1]) @ columns
    return sums.reshape([batch, outputs, *extent])


@declare(
    "roi_align",
    "X, ROIs:ragged, RoisNum; pooled_height, pooled_width, spatial_scale, sampling_ratio, aligned",
)
def pool_boxes(
    x: Tensor,
    boxes: Ragged,
    counts: Tensor | None,
    height: int = 1,
    width: int = 1,
    scale: float = 1,
    samples: int = -1,
    is_aligned: bool = False,
) -> Ragged:
    """The mean of each cell of each box. A bilinear sample is a product of one for each axis."""
    if counts is None and boxes.offsets is not None:
        counts = ops.diff(boxes.offsets)
    if counts is None or counts.shape != x.shape[:1] or counts.sum() != boxes.rows.shape[0]:
        raise DataError("needs to know how many of the boxes each image has. Check the feed.")
    corners = boxes.rows.astype(boxes.rows.dtype.wide).numpy() * scale - 0.5 * is_aligned
    if not np.isfinite(corners).all():
        raise DataError("got a box that is not finite. Check the feed.")
    sides = np.maximum(corners[:, 2:] - corners[:, :2], -np.inf if is_aligned else 1)
    owners, pooled = np.repeat(np.arange(int(x.shape[0])), counts.numpy()), []
    for owner, (left, top, _, _), (across, down) in zip(owners, corners, sides, strict=True):
        rows, by_row = _cell_weights(top, down, height, samples, int(x.shape[2]))
        columns, by_column = _cell_weights(left, across, width, samples, int(x.shape[3]))
        part = x[int(owner), :, rows, columns]
        pooled.append(to_tensor(by_row, x.dtype) @ part @ to_tensor(by_column.T, x.dtype))
    nothing = ops.zeros([0, x.shape[1], height, width], x.dtype)
    return Ragged(ops.stack(pooled) if pooled else nothing, boxes.offsets)


def _cell_weights(
    start: float, length: float, cells: int, samples: int, pixels: int
) -> tuple[slice, HostArray]:
    """The pixels along one axis that a box covers, and each cell's share of each."""
    samples = samples if samples > 0 else max(math.ceil(length / cells), 0)
    steps = np.arange(cells)[:, None] + (np.arange(samples) + 0.5) / max(samples, 1)
    places = start + steps * (length / cells)
    is_inside, places = (places >= -1) & (places <= pixels), places.clip(0, pixels - 1)
    first, last = int(places.min(initial=pixels - 1)), math.ceil(places.max(initial=0))
    covered = np.arange(first, max(first, last) + 1)
    shares = np.maximum(1 - abs(places[..., None] - covered), 0) * is_inside[..., None]
    return slice(first, first + len(covered)), shares.sum(1) / max(samples, 1)


@declare(
    "multiclass_nms3",
    "BBoxes, Scores; score_threshold, nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta, "
    "background_label -> Out, Index, NmsRoisNum",
)
def suppress(
    boxes: Tensor,
    scores: Tensor,
    least_score: float,
    most_tried: int,
    most_kept: int,
    most_overlap: float = 0.3,
    is_normalised: bool = True,
    decay: float = 1,
    background: int = 0,
) -> tuple[Ragged, Tensor, Tensor]:
    """Rows of class, score and corners, for the boxes that no better one of their class hides."""
    if scores.ndim != 3 or boxes.shape[2] != 4:
        raise unhonoured(
            "other than [images, boxes, 4] corners and [images, classes, boxes] scores"
        )
    corners, ratings = (x.astype(x.dtype.wide).numpy() for x in (boxes, scores))
    found = []
    for image, by_class in enumerate(ratings):
        kept = []
        for label, rating in enumerate(by_class):
            tried = np.flatnonzero((rating > least_score) & (label != background))
            tried = tried[_best(rating[tried], most_tried)]
            shown = _unhidden(corners[image, tried], most_overlap, decay, not is_normalised)
            kept += [(image, label, box) for box in tried[shown]]
        places = np.array(kept, np.int64).reshape(-1, 3)
        found.append(places[np.sort(_best(ratings[tuple(places.T)], most_kept))])
    images, labels, numbers = np.concatenate(found).T
    rows = np.column_stack([labels, ratings[images, labels, numbers], corners[images, numbers]])
    counts = [len(each) for each in found]
    return (
        Ragged(to_tensor(rows, scores.dtype), to_tensor(np.cumsum([0, *counts]))),
        to_tensor((images * corners.shape[1] + numbers)[:, None], int32),
        to_tensor(counts, int32),
    )


def _best(scores: HostArray, limit: int) -> HostArray:
    return np.argsort(-scores, kind="stable")[: None if limit < 0 else limit]


def _unhidden(boxes: HostArray, most_overlap: float, decay: float, inclusive: bool) -> list[int]:
    """Of boxes from best to worst, those that overlap no earlier one of the result too much."""

    def area(low: HostArray, high: HostArray) -> HostArray:
        return np.where((high >= low).all(-1), (high - low + inclusive).prod(-1), 0)

    low, high, kept = boxes[:, :2], boxes[:, 2:], []
    areas, worst = area(low, high), np.zeros(len(boxes))
    for box in range(len(boxes)):
        if worst[box] <= most_overlap:
            kept.append(box)
            shared = area(np.maximum(low, low[box]), np.minimum(high, high[box]))
            either = np.where(shared > 0, areas + areas[box] - shared, 1)
            worst = np.maximum(worst, shared / either)
            most_overlap *= decay if decay < 1 and most_overlap > 0.5 else 1
    return kept
