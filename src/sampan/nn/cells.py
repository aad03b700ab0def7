"""One step of a recurrent network. Weights are [gates * hidden, in], unlike a Linear's."""

from collections.abc import Sequence
from typing import Any

from sampan.core.dtype import DTypeName
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.following import following
from sampan.core.tensor import Name, Parameter, Tensor
from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Uniform
from sampan.nn.layer import Layer
from sampan.nn.parameters import Optional, ParamAttr
from sampan.ops import full, matmul
from sampan.ops.slicing import split

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]

States = Any  # A tensor, or nested lists and tuples of them.


class RNNCellBase(Layer):
    """A subclass gives `state_shape`, and `forward(inputs, states)` -> (outputs, next states)."""

    @following
    def get_initial_states(
        self,
        batch_ref: States,
        shape: Sequence[Any] | None = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> States:
        """Constant states, nested as `shape` is, for the batch that `batch_ref` holds."""
        while not isinstance(batch_ref, Tensor):
            batch_ref = batch_ref[0]
        batch = batch_ref.shape[batch_dim_idx]
        usual = batch_ref.dtype if batch_ref.dtype.is_float else None

        def states(shape: Any, dtype: DTypeName | None) -> States:
            if not isinstance(shape[0], Sequence):
                return full([batch, *shape[shape[0] == -1 :]], init_value, dtype)
            dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(shape)
            return type(shape)(map(states, shape, dtypes))

        dtype = dtype or getattr(self, "state_dtype", usual)
        return states(self.state_shape if shape is None else shape, dtype)


class GatedCell(RNNCellBase):
    """Its `project` reads no state, so that a whole sequence can go through it at once."""

    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Optional = None,
        weight_hh_attr: Optional = None,
        bias_ih_attr: Optional = None,
        bias_hh_attr: Optional = None,
        name: Name = None,
        *,
        _state_size: int = 0,
    ) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ShapeError(f"{caller_location()}: hidden_size is {hidden_size}, not positive.")
        self.input_size, self.hidden_size = input_size, hidden_size
        rows = self._gates * hidden_size
        self.weight_ih = self._parameter([rows, input_size], weight_ih_attr)
        self.weight_hh = self._parameter([rows, _state_size or hidden_size], weight_hh_attr)
        self.bias_ih = self._parameter([rows], bias_ih_attr)
        self.bias_hh = self._parameter([rows], bias_hh_attr)

    def _parameter(self, shape: list[int], attr: Optional) -> Parameter:
        is_bias, limit = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:  # Paddle's files hold a frozen constant in its place.
            attr = ParamAttr(initializer=Constant(0 if is_bias else 1), trainable=False)
        return self.create_parameter(shape, attr, None, is_bias, Uniform(-limit, limit))

    @property
    def state_shape(self) -> Sequence[Any]:
        return (self.hidden_size,)

    def project(self, inputs: Tensor) -> Tensor:
        return matmul(inputs, self.weight_ih, transpose_y=True) + self.bias_ih

    def _recur(self, hidden: Tensor) -> Tensor:
        return matmul(hidden, self.weight_hh, transpose_y=True) + self.bias_hh

    def step(self, projected: Tensor, states: States) -> tuple[Tensor, States]:
        raise NotImplementedError

    def forward(self, inputs: Tensor, states: States = None) -> tuple[Tensor, States]:
        states = self.get_initial_states(inputs) if states is None else states
        return self.step(self.project(inputs), states)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(GatedCell):
    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Optional = None,
        weight_hh_attr: Optional = None,
        bias_ih_attr: Optional = None,
        bias_hh_attr: Optional = None,
        name: Name = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise DataError(f"{caller_location()}: activation is {activation!r}, not tanh or relu.")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, *attrs)
        self.activation = activation

    def step(self, projected: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        total = projected + self._recur(states)
        hidden = total.tanh() if self.activation == "tanh" else F.relu(total)
        return hidden, hidden


class GRUCell(GatedCell):
    _gates = 3

    def step(self, projected: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        x_reset, x_keep, x_new = split(projected, 3, -1)
        h_reset, h_keep, h_new = split(self._recur(states), 3, -1)
        candidate = (x_new + F.sigmoid(x_reset + h_reset) * h_new).tanh()
        hidden = candidate + F.sigmoid(x_keep + h_keep) * (states - candidate)
        return hidden, hidden


class LSTMCell(GatedCell):
    """The states are (hidden, memory). With `proj_size`, the hidden one is mapped to that width."""

    _gates = 4

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Optional = None,
        weight_hh_attr: Optional = None,
        bias_ih_attr: Optional = None,
        bias_hh_attr: Optional = None,
        proj_size: int = 0,
        name: Name = None,
    ) -> None:
        if proj_size and not 0 < proj_size < hidden_size:
            raise ShapeError(
                f"{caller_location()}: proj_size is {proj_size}, but must be from 0 to below the "
                f"hidden_size of {hidden_size}."
            )
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(input_size, hidden_size, *attrs, _state_size=proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    @property
    def state_shape(self) -> Sequence[Any]:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)

    def step(self, projected: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, States]:
        hidden, memory = states
        admit, keep, candidate, show = split(projected + self._recur(hidden), 4, -1)
        memory = F.sigmoid(keep) * memory + F.sigmoid(admit) * candidate.tanh()
        hidden = F.sigmoid(show) * memory.tanh()
        hidden = hidden @ self.weight_ho if self.proj_size else hidden
        return hidden, (hidden, memory)
