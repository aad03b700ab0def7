"""`fused_seqpool_cvm` and its variants, as PaddleBox spells them. See docs/paddlebox.md."""

from collections.abc import Sequence

from sampan.core.following import following
from sampan.core.tensor import Tensor
from sampan.ops.counters import CLICK, CLICK_RATE, CONVERSION, SHOW, Head
from sampan.ops.guards import require
from sampan.ops.ragged import Ragged
from sampan.ops.slot_pooling import Filter, Pooling

FILTERED_STEPS = 128  # Filtered rows are always quantised, and by default with this ratio.


@following
def fused_seqpool_cvm(
    input: Sequence[Ragged],
    pool_type: str,
    cvm: Tensor,
    pad_value: float = 0.0,
    use_cvm: bool = True,
    need_filter: bool = False,
    embed_threshold_filter: bool = False,
    show_coeff: float = 0.2,
    clk_coeff: float = 1.0,
    threshold: float = 0.96,
    embed_threshold: float = 0,
    cvm_offset: int = 2,
    quant_ratio: int = 0,
    clk_filter: bool = False,
    embed_thres_size: int = 0,
    embedx_concate_size: int = 1,
    embedx_concate_filter: bool = False,
    fill_zero: bool = True,
    fix_ctr_to_click: bool = False,
    grad_mask: Tensor | None = None,
) -> list[Tensor]:
    """For each slot, [instances, width]: the sum of an instance's rows, with its counters as logs.

    The counters' gradient is the instance's row of `cvm`. `fill_zero` changes nothing.
    """
    blocks, size = embedx_concate_size, embed_thres_size
    require(size >= 0, f"embed_thres_size is {size}. Use 0 or more")
    require(blocks <= 1 or not size, "embedx_concate_size and embed_thres_size exclude each other")
    head = _head(clk_filter, fix_ctr_to_click) if use_cvm else Head((), cvm_offset + size)
    magnitude = embed_threshold if embed_threshold_filter else None
    filters = need_filter and (blocks == 1 or embedx_concate_filter)
    chosen = Filter(show_coeff, clk_coeff, threshold, magnitude, size) if filters else None
    steps = quant_ratio or (FILTERED_STEPS if need_filter else 0)
    pooling = Pooling(pool_type, head, cvm_offset, pad_value, blocks, chosen, steps)
    return pooling(input, cvm, grad_mask)


@following
def fused_seqpool_cvm_with_conv(
    input: Sequence[Ragged],
    pool_type: str,
    cvm: Tensor,
    pad_value: float = 0.0,
    use_cvm: bool = True,
    need_filter: bool = False,
    show_coeff: float = 0.2,
    clk_coeff: float = 1.0,
    threshold: float = 0.96,
    show_filter: bool = False,
    cvm_offset: int = 3,
    embedx_concate_size: int = 1,
) -> list[Tensor]:
    """`fused_seqpool_cvm` for rows that also count conversions. Nothing is quantised."""
    logs = (SHOW,), (CLICK,), (CONVERSION, CLICK)
    head = Head(logs[1:] if show_filter else logs, 3) if use_cvm else Head((), cvm_offset)
    filters = need_filter and embedx_concate_size == 1
    chosen = Filter(show_coeff, clk_coeff, threshold) if filters else None
    return Pooling(pool_type, head, cvm_offset, pad_value, embedx_concate_size, chosen)(input, cvm)


@following
def fused_seqpool_cvm_with_diff_thres(
    input: Sequence[Ragged],
    pool_type: str,
    cvm: Tensor,
    pad_value: float = 0.0,
    use_cvm: bool = True,
    need_filter: bool = False,
    show_coeff: float = 0.2,
    clk_coeff: float = 1.0,
    threshold: float = 0.96,
    cvm_offset: int = 2,
    quant_ratio: int = 0,
    clk_filter: bool = False,
    xbox_diff_thres_filter: bool = False,
    threshold_vec: Sequence[float] = (),
) -> list[Tensor]:
    """`fused_seqpool_cvm`, but with `xbox_diff_thres_filter` each slot has its own threshold."""
    each = tuple(threshold_vec) if need_filter and xbox_diff_thres_filter else ()
    require(
        len(each) in (0, len(input)),
        f"threshold_vec has {len(each)} thresholds for {len(input)} slots. Give one for each",
    )
    head = _head(clk_filter, False) if use_cvm else Head((), cvm_offset)
    chosen = Filter(show_coeff, clk_coeff, each or threshold) if need_filter else None
    steps = quant_ratio or (FILTERED_STEPS if need_filter else 0)
    return Pooling(pool_type, head, cvm_offset, pad_value, 1, chosen, steps)(input, cvm)


def _head(clk_filter: bool, fix_ctr_to_click: bool) -> Head:
    if clk_filter:
        return Head(((SHOW,),), 2)
    return Head(((SHOW,), (CLICK,)), 2) if fix_ctr_to_click else CLICK_RATE
