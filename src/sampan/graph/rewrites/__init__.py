"""Named rewrites, and the order in which a plan applies them."""

from sampan.graph.ir import Graph
from sampan.graph.rewrites.attention import fuse_attention
from sampan.graph.rewrites.engine import apply_rewrites
from sampan.graph.rewrites.filters import fold_channel_scale
from sampan.graph.rewrites.images import enlarge_in_place, keep_channels_last, sum_rows_first
from sampan.graph.rewrites.padding import remove_padding
from sampan.graph.rewrites.products import (
    finish_before_reshaping,
    join_projections,
    multiply_only_what_is_read,
    thin_product_as_sum,
)
from sampan.graph.rewrites.simplify import SIMPLIFICATIONS, gather_in_shape
from sampan.graph.rewrites.sums import share_long_sum


def optimise(graph: Graph) -> Graph:
    early = [enlarge_in_place, *SIMPLIFICATIONS, fuse_attention, join_projections]
    late = [
        *SIMPLIFICATIONS,
        fold_channel_scale,
        multiply_only_what_is_read,
        finish_before_reshaping,
        thin_product_as_sum,
        share_long_sum,
        sum_rows_first,
        gather_in_shape,
    ]
    graph = apply_rewrites(keep_channels_last(graph), early)
    return apply_rewrites(remove_padding(graph), late)
