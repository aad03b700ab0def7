"""Layers that own the parameters and the state of the ranking ops. See docs/paddlebox.md."""

from collections.abc import Mapping, Sequence

from sampan.core.dtype import float32, float64
from sampan.core.following import beside
from sampan.core.tensor import Name, Tensor
from sampan.nn import Layer
from sampan.nn.initializer import Constant, XavierUniform
from sampan.nn.parameters import Attribute, ParamAttr
from sampan.ops import full, ranking, stack
from sampan.ops.data_norms import AFFINE_STARTS, SUMMARY_STARTS
from sampan.ops.guards import require
from sampan.ops.scaling import Act
from sampan.ops.weighted_draws import Numbers, drawn, running_totals

Starts = Mapping[str, float] | None


class _Stateful(Layer):
    """Its state is float64, in which a decay of 0.9999999 is not rounded."""

    _keeps_buffer_dtypes = True

    def _hold(self, name: Name, key: str, state: Tensor) -> None:
        state.name = f"{name or self.full_name()}.{key}"
        self.register_buffer(key, state)


def _starts(given: Starts, defaults: Mapping[str, float]) -> dict[str, float]:
    unknown = sorted(set(given or ()) - set(defaults))
    require(not unknown, f"{unknown} are no starting values. Give any of {list(defaults)}")
    return {**defaults, **(given or {})}


class DataNorm(_Stateful):
    """`data_norm`, or given a mask `masked_data_norm`. The summary moves only in training mode.

    `data_layout`, `in_place` and the options about moving averages change nothing.
    """

    def __init__(
        self,
        num_features: int,
        act: Act = None,
        epsilon: float = 1e-5,
        param_attr: Starts = None,
        data_layout: str = "NCHW",
        in_place: bool = False,
        name: Name = None,
        moving_mean_name: Name = None,
        moving_variance_name: Name = None,
        do_model_average_for_mean_and_var: bool = True,
        slot_dim: int = -1,
        sync_stats: bool = False,
        update_norm: bool = True,
        summary_decay_rate: float = 0.9999999,
        enable_scale_and_shift: bool = False,
    ) -> None:
        super().__init__()
        self.act, self.epsilon, self.slot_dim = act, epsilon, slot_dim
        self.update_norm, self.summary_decay_rate = update_norm, summary_decay_rate
        self.sync_stats = sync_stats
        affine = AFFINE_STARTS if enable_scale_and_shift else {}
        starts = _starts(param_attr, SUMMARY_STARTS | affine)
        keys = "batch_size", "batch_sum", "batch_square_sum"
        for key, start in zip(keys, SUMMARY_STARTS, strict=True):
            self._hold(name, key, full([num_features], starts[start], float64))
        self.scale_w = self.bias = None
        for key in affine:
            attr = ParamAttr(f"{name or self.full_name()}.{key}", Constant(starts[key]))
            setattr(self, key, self.create_parameter([num_features], attr))

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        return ranking.masked_data_norm(
            input,
            mask,
            self.batch_size,
            self.batch_sum,
            self.batch_square_sum,
            self.act,
            self.epsilon,
            self.slot_dim,
            self.sync_stats,
            update_norm=self.update_norm and self.training,
            summary_decay_rate=self.summary_decay_rate,
            scale_w=self.scale_w,
            bias=self.bias,
        )


class CrossNormHadamard(_Stateful):
    """`cross_norm_layer_hadamard`. The summary moves only in training mode."""

    def __init__(
        self,
        fields_num: int,
        embed_dim: int,
        param_dict: Starts = None,
        summary_decay_rate: float = 0.9999999,
        epsilon: float = 1e-4,
        name: Name = None,
        sync_stats: bool = False,
    ) -> None:
        super().__init__()
        self.fields_num, self.embed_dim, self.sync_stats = fields_num, embed_dim, sync_stats
        self.summary_decay_rate, self.epsilon = summary_decay_rate, epsilon
        columns = [fields_num * (3 * embed_dim + 1)]
        rows = [full(columns, x, float64) for x in _starts(param_dict, SUMMARY_STARTS).values()]
        self._hold(name, "cross_summary", stack(rows).clone())

    def forward(self, input: Tensor) -> Tensor:
        sizes, rates = (self.fields_num, self.embed_dim), (self.summary_decay_rate, self.epsilon)
        return ranking.cross_norm_layer_hadamard(
            input, *sizes, self.cross_summary, *rates, self.sync_stats, update_norm=self.training
        )


class RankAttention(Layer):
    """`rank_attention`, with a weight of [max_rank * max_rank * depth, width]."""

    def __init__(
        self,
        rank_param_shape: Sequence[int],
        rank_param_attr: Attribute = None,
        max_rank: int = 3,
        max_size: int = 0,
        enable_input_bp: bool = False,
    ) -> None:
        super().__init__()
        self.max_rank, self.enable_input_bp = max_rank, enable_input_bp
        self.weight = self.create_parameter(rank_param_shape, rank_param_attr)

    def forward(self, input: Tensor, rank_offset: Tensor) -> Tensor:
        return ranking.rank_attention(
            input, rank_offset, self.weight, self.max_rank, enable_input_bp=self.enable_input_bp
        )


class BatchFC(Layer):
    """`batch_fc`. By default each group starts as a `Linear` of its size would."""

    def __init__(
        self,
        param_size: Sequence[int],
        param_attr: Attribute,
        bias_size: Sequence[int],
        bias_attr: Attribute,
        act: Act = None,
        batchcount: int = 0,
        transpose_weight: bool = False,
    ) -> None:
        super().__init__()
        self.act, self.batchcount, self.transpose_weight = act, batchcount, transpose_weight
        require(len(param_size) > 1, f"param_size is {param_size}. Give two sizes or three")
        start = XavierUniform(param_size[-2], param_size[-1] // max(batchcount, 1))
        self.weight = self.create_parameter(param_size, param_attr, default_initializer=start)
        self.bias = self.create_parameter(bias_size, bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        settings = self.act, self.batchcount, self.transpose_weight
        return ranking.batch_fc(input, self.weight, self.bias, *settings)


class ScaledFC(Layer):
    """`scaled_fc`, with float32 parameters."""

    def __init__(
        self,
        param_size: Sequence[int],
        param_attr: Attribute,
        bias_size: Sequence[int],
        bias_attr: Attribute,
        input_scale_factor: float,
        bias_scale_factor: float,
        grad_scale_factor: float = 256.0,
        act: Act = None,
    ) -> None:
        super().__init__(dtype=float32)
        self.factors, self.act = (input_scale_factor, bias_scale_factor, grad_scale_factor), act
        self.weight = self.create_parameter(param_size, param_attr)
        self.bias = self.create_parameter(bias_size, bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return ranking.scaled_fc(input, self.weight, self.bias, *self.factors, self.act)


class AliasMethod(_Stateful):
    """`alias_method`, whose table is built once, so that a call does not go through the weights."""

    def __init__(self, weight: Numbers, no_ids: Numbers = ()) -> None:
        super().__init__()
        self._hold(None, "totals", running_totals(weight, no_ids))

    def forward(self, num: int, seed: int = 0) -> Tensor:
        with beside([self.totals]):
            return drawn(self.totals, num, seed)
