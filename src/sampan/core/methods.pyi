# Written by `make stubs` from ops/methods.py. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="assignment, misc, override"
import sampan.core.autograd
import sampan.core.tensor
import sampan.ops.activations
import sampan.ops.arithmetic
import sampan.ops.creation
import sampan.ops.elementwise
import sampan.ops.indexing
import sampan.ops.logic
import sampan.ops.methods
import sampan.ops.products
import sampan.ops.reductions
import sampan.ops.scaling
import sampan.ops.slicing
import sampan.ops.subscripts
import sampan.ops.views

class TensorMethods:
    __abs__ = sampan.ops.arithmetic.abs
    __add__ = sampan.ops.arithmetic.add
    __and__ = sampan.ops.logic.bitwise_and
    __eq__ = sampan.ops.logic.equal
    __floordiv__ = sampan.ops.arithmetic.floor_divide
    __ge__ = sampan.ops.logic.greater_equal
    __getitem__ = sampan.ops.subscripts.getitem
    __gt__ = sampan.ops.logic.greater_than
    __invert__ = sampan.ops.logic.bitwise_not
    __le__ = sampan.ops.logic.less_equal
    __lt__ = sampan.ops.logic.less_than
    __matmul__ = sampan.ops.products.matmul
    __mul__ = sampan.ops.arithmetic.multiply
    __ne__ = sampan.ops.logic.not_equal
    __neg__ = sampan.ops.arithmetic.neg
    __or__ = sampan.ops.logic.bitwise_or
    __pow__ = sampan.ops.arithmetic.pow
    def __radd__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rand__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rfloordiv__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rmatmul__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rmul__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __ror__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rpow__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rsub__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rtruediv__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    __setitem__ = sampan.ops.subscripts.setitem
    __sub__ = sampan.ops.arithmetic.subtract
    __truediv__ = sampan.ops.arithmetic.divide
    abs = sampan.ops.arithmetic.abs
    add = sampan.ops.arithmetic.add
    astype = sampan.ops.elementwise.cast
    backward = sampan.core.autograd.backward
    bitwise_and = sampan.ops.logic.bitwise_and
    bitwise_not = sampan.ops.logic.bitwise_not
    bitwise_or = sampan.ops.logic.bitwise_or
    cast = sampan.ops.elementwise.cast
    chunk = sampan.ops.slicing.chunk
    clip = sampan.ops.arithmetic.clip
    clone = sampan.ops.elementwise.clone
    cumsum = sampan.ops.reductions.cumsum
    divide = sampan.ops.arithmetic.divide
    equal = sampan.ops.logic.equal
    erf = sampan.ops.activations.erf
    exp = sampan.ops.activations.exp
    expand = sampan.ops.views.expand
    flatten = sampan.ops.views.flatten
    floor_divide = sampan.ops.arithmetic.floor_divide
    full_like = sampan.ops.creation.full_like
    gather = sampan.ops.indexing.gather
    greater_equal = sampan.ops.logic.greater_equal
    greater_than = sampan.ops.logic.greater_than
    less_equal = sampan.ops.logic.less_equal
    less_than = sampan.ops.logic.less_than
    log = sampan.ops.activations.log
    logical_and = sampan.ops.logic.logical_and
    logical_not = sampan.ops.logic.logical_not
    logical_or = sampan.ops.logic.logical_or
    masked_fill = sampan.ops.elementwise.masked_fill
    matmul = sampan.ops.products.matmul
    max = sampan.ops.reductions.max
    maximum = sampan.ops.arithmetic.maximum
    mean = sampan.ops.reductions.mean
    minimum = sampan.ops.arithmetic.minimum
    moveaxis = sampan.ops.views.moveaxis
    multiply = sampan.ops.arithmetic.multiply
    neg = sampan.ops.arithmetic.neg
    new_full = sampan.ops.creation.new_full
    not_equal = sampan.ops.logic.not_equal
    ones_like = sampan.ops.creation.ones_like
    pow = sampan.ops.arithmetic.pow
    reshape = sampan.ops.views.reshape
    rsqrt = sampan.ops.arithmetic.rsqrt
    scale = sampan.ops.scaling.scale
    sigmoid = sampan.ops.activations.sigmoid
    split = sampan.ops.slicing.split
    sqrt = sampan.ops.arithmetic.sqrt
    square = sampan.ops.arithmetic.square
    squeeze = sampan.ops.views.squeeze
    subtract = sampan.ops.arithmetic.subtract
    sum = sampan.ops.reductions.sum
    tanh = sampan.ops.activations.tanh
    transpose = sampan.ops.views.transpose
    unbind = sampan.ops.slicing.unbind
    unsqueeze = sampan.ops.views.unsqueeze
    where = sampan.ops.elementwise.where
    zeros_like = sampan.ops.creation.zeros_like
