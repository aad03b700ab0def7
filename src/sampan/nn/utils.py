"""Weights that are computed from others, and parameters as one vector."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.following import following
from sampan.core.mode import mode, no_grad
from sampan.core.public import publish
from sampan.core.tensor import Name, Parameter, Tensor, to_tensor
from sampan.nn import functional as F
from sampan.nn.clip import clip_grad_norm_, clip_grad_value_
from sampan.nn.initializer import Assign, Normal
from sampan.nn.layer import Layer
from sampan.nn.parameters import ParamAttr
from sampan.ops import concat, split
from sampan.ops.elementwise import cast, widen

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]

L = TypeVar("L", bound=Layer)


def parameters_to_vector(parameters: Iterable[Tensor], name: Name = None) -> Tensor:
    return concat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: Name = None) -> None:
    parameters = list(parameters)
    sizes = [parameter.size for parameter in parameters]
    if vec.shape != [sum(sizes)]:
        raise ShapeError(f"{caller_location()}: the vector is {vec.shape}, not [{sum(sizes)}].")
    for parameter, values in zip(parameters, split(vec.detach(), sizes), strict=True):
        parameter.set_value(values.reshape(parameter.shape))


@dataclass
class _Computed:
    """Hooks that give a layer its weight for each call."""

    name: str

    def weight(self, layer: Layer, in_call: bool) -> Tensor:
        raise NotImplementedError

    def attach(self, layer: L) -> L:
        self.hooks = (
            layer.register_forward_pre_hook(self),
            layer.register_forward_post_hook(self.end),
        )
        with no_grad():
            vars(layer)[self.name] = self.weight(layer, in_call=False)
        return layer

    def __call__(self, layer: Layer, inputs: object) -> None:
        self.earlier = vars(layer)[self.name]
        vars(layer)[self.name] = self.weight(layer, in_call=True)

    def end(self, layer: Layer, *_: object) -> None:
        """Leave values behind, with no record of gradients, and nothing from a capture."""
        weight = vars(layer)[self.name]
        vars(layer)[self.name] = self.earlier if mode.capture else weight.detach()


def _take(layer: Layer, name: str) -> Parameter:
    if not isinstance(weight := layer._parameters.get(name), Parameter):
        raise DataError(
            f"{caller_location()}: {type(layer).__name__} has no parameter {name!r}, "
            "or it is normalised already."
        )
    delattr(layer, name)
    return weight


@following
def _add(layer: Layer, name: str, values: Tensor, trainable: bool) -> None:
    attr = ParamAttr(initializer=Assign(values), trainable=trainable)
    setattr(layer, name, layer.create_parameter(values.shape, attr, values.dtype))


@following
def _lengths(x: Tensor, dim: int | None) -> Tensor:
    """The length of each slice along `dim`, shaped to broadcast against x."""
    squares = widen(x).square()
    others = [axis for axis in range(x.ndim) if dim is None or axis != dim % x.ndim]
    return ((squares.sum(others, keepdim=True) if others else squares) + 1e-12).sqrt()


@dataclass
class _WeightNorm(_Computed):
    dim: int | None

    def weight(self, layer: Layer, in_call: bool) -> Tensor:
        direction, gain = (getattr(layer, f"{self.name}_{part}") for part in "vg")
        lengths = _lengths(direction, self.dim)
        return cast(direction * (gain.reshape(lengths.shape) / lengths), direction.dtype)


def weight_norm(layer: L, name: str = "weight", dim: int | None = 0) -> L:
    """Learn the weight's direction as `name_v`, and its slices' lengths as `name_g`."""
    weight = _take(layer, name)
    gain = cast(_lengths(weight, dim), weight.dtype).reshape([] if dim is None else [-1])
    _add(layer, f"{name}_v", weight, weight.trainable)
    _add(layer, f"{name}_g", gain, weight.trainable)
    return _WeightNorm(name, dim).attach(layer)


def remove_weight_norm(layer: L, name: str = "weight") -> L:
    for hook in layer._pre_hooks:
        if isinstance(norm := hook.function, _WeightNorm) and norm.name == name:
            weight = norm.weight(layer, in_call=False)
            trainable = [_take(layer, f"{name}_{part}").trainable for part in "vg"]
            _add(layer, name, weight, any(trainable))
            for each in norm.hooks:
                each.remove()
            return layer
    raise DataError(f"{caller_location()}: {name!r} has no weight_norm to remove.")


@following
def over_spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, dim: int, iterations: int, eps: float
) -> Tensor:
    """Power iteration moves u and v toward the first singular vectors, in place."""
    matrix = weight.moveaxis(dim, 0).reshape([u.shape[0], -1])
    with no_grad():
        for _ in range(iterations):
            v.set_value(F.normalize(u @ matrix, axis=0, epsilon=eps))
            u.set_value(F.normalize(matrix @ v, axis=0, epsilon=eps))
    return weight / (u.clone() @ (matrix @ v.clone()))  # The next call edits the originals.


@dataclass
class _SpectralNorm(_Computed):
    dim: int
    iterations: int
    eps: float

    def weight(self, layer: Layer, in_call: bool) -> Tensor:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        iterations = self.iterations if in_call and layer.training else 0
        return over_spectral_norm(weight, u, v, self.dim, iterations, self.eps)


def spectral_norm(
    layer: L,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> L:
    """Learn `name_orig`, and use it over an estimate of its greatest singular value."""
    if dim is None:  # The outputs' axis.
        kinds = [kind.__name__ for kind in type(layer).__mro__]
        dim = int(any(kind == "Linear" or kind.endswith("DTranspose") for kind in kinds))
    weight = _take(layer, name)
    layer.add_parameter(f"{name}_orig", weight)
    for part, size in (("u", weight.shape[dim]), ("v", weight.size // weight.shape[dim])):
        start = to_tensor(Normal().draw([int(size)]), weight.dtype, weight.place)
        layer.register_buffer(f"{name}_{part}", F.normalize(start, axis=0, epsilon=eps))
    return _SpectralNorm(name, dim, n_power_iterations, eps).attach(layer)


publish(globals())
