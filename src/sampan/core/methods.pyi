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
import sampan.ops.in_place
import sampan.ops.indexing
import sampan.ops.inspection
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
    abs_ = sampan.ops.arithmetic.abs
    add = sampan.ops.arithmetic.add
    add_ = sampan.ops.arithmetic.add
    astype = sampan.ops.elementwise.cast
    backward = sampan.core.autograd.backward
    bitwise_and = sampan.ops.logic.bitwise_and
    bitwise_and_ = sampan.ops.logic.bitwise_and
    bitwise_not = sampan.ops.logic.bitwise_not
    bitwise_not_ = sampan.ops.logic.bitwise_not
    bitwise_or = sampan.ops.logic.bitwise_or
    bitwise_or_ = sampan.ops.logic.bitwise_or
    cast = sampan.ops.elementwise.cast
    cast_ = sampan.ops.elementwise.cast
    chunk = sampan.ops.slicing.chunk
    clear_grad = sampan.ops.in_place.clear_gradient
    clear_gradient = sampan.ops.in_place.clear_gradient
    clip = sampan.ops.arithmetic.clip
    clip_ = sampan.ops.arithmetic.clip
    clone = sampan.ops.elementwise.clone
    contiguous = sampan.ops.inspection.contiguous
    copy_ = sampan.ops.in_place.copy_
    cpu = sampan.ops.inspection.cpu
    cuda = sampan.ops.inspection.cuda
    cumsum = sampan.ops.reductions.cumsum
    cumsum_ = sampan.ops.reductions.cumsum
    dim = sampan.ops.inspection.dim
    divide = sampan.ops.arithmetic.divide
    divide_ = sampan.ops.arithmetic.divide
    element_size = sampan.ops.inspection.element_size
    equal = sampan.ops.logic.equal
    erf = sampan.ops.activations.erf
    erf_ = sampan.ops.activations.erf
    exp = sampan.ops.activations.exp
    exp_ = sampan.ops.activations.exp
    expand = sampan.ops.views.expand
    fill_ = sampan.ops.in_place.fill_
    flatten = sampan.ops.views.flatten
    flatten_ = sampan.ops.views.flatten
    floor_divide = sampan.ops.arithmetic.floor_divide
    floor_divide_ = sampan.ops.arithmetic.floor_divide
    full_like = sampan.ops.creation.full_like
    gather = sampan.ops.indexing.gather
    gradient = sampan.ops.inspection.gradient
    greater_equal = sampan.ops.logic.greater_equal
    greater_than = sampan.ops.logic.greater_than
    is_complex = sampan.ops.inspection.is_complex
    is_contiguous = sampan.ops.inspection.is_contiguous
    is_empty = sampan.ops.inspection.is_empty
    is_floating_point = sampan.ops.inspection.is_floating_point
    is_integer = sampan.ops.inspection.is_integer
    less_equal = sampan.ops.logic.less_equal
    less_than = sampan.ops.logic.less_than
    log = sampan.ops.activations.log
    log_ = sampan.ops.activations.log
    logical_and = sampan.ops.logic.logical_and
    logical_not = sampan.ops.logic.logical_not
    logical_or = sampan.ops.logic.logical_or
    masked_fill = sampan.ops.elementwise.masked_fill
    masked_fill_ = sampan.ops.elementwise.masked_fill
    matmul = sampan.ops.products.matmul
    max = sampan.ops.reductions.max
    maximum = sampan.ops.arithmetic.maximum
    mean = sampan.ops.reductions.mean
    minimum = sampan.ops.arithmetic.minimum
    moveaxis = sampan.ops.views.moveaxis
    multiply = sampan.ops.arithmetic.multiply
    multiply_ = sampan.ops.arithmetic.multiply
    ndimension = sampan.ops.inspection.ndimension
    neg = sampan.ops.arithmetic.neg
    neg_ = sampan.ops.arithmetic.neg
    new_full = sampan.ops.creation.new_full
    not_equal = sampan.ops.logic.not_equal
    numel = sampan.ops.inspection.numel
    ones_like = sampan.ops.creation.ones_like
    pow = sampan.ops.arithmetic.pow
    pow_ = sampan.ops.arithmetic.pow
    rank = sampan.ops.inspection.rank
    register_hook = sampan.core.autograd.register_hook
    reshape = sampan.ops.views.reshape
    reshape_ = sampan.ops.views.reshape
    retain_grads = sampan.core.autograd.retain_grads
    rsqrt = sampan.ops.arithmetic.rsqrt
    rsqrt_ = sampan.ops.arithmetic.rsqrt
    scale = sampan.ops.scaling.scale
    scale_ = sampan.ops.scaling.scale
    sigmoid = sampan.ops.activations.sigmoid
    sigmoid_ = sampan.ops.activations.sigmoid
    split = sampan.ops.slicing.split
    sqrt = sampan.ops.arithmetic.sqrt
    sqrt_ = sampan.ops.arithmetic.sqrt
    square = sampan.ops.arithmetic.square
    square_ = sampan.ops.arithmetic.square
    squeeze = sampan.ops.views.squeeze
    squeeze_ = sampan.ops.views.squeeze
    subtract = sampan.ops.arithmetic.subtract
    subtract_ = sampan.ops.arithmetic.subtract
    sum = sampan.ops.reductions.sum
    tanh = sampan.ops.activations.tanh
    tanh_ = sampan.ops.activations.tanh
    to = sampan.ops.inspection.to
    transpose = sampan.ops.views.transpose
    transpose_ = sampan.ops.views.transpose
    unbind = sampan.ops.slicing.unbind
    unsqueeze = sampan.ops.views.unsqueeze
    unsqueeze_ = sampan.ops.views.unsqueeze
    where = sampan.ops.elementwise.where
    zero_ = sampan.ops.in_place.zero_
    zeros_like = sampan.ops.creation.zeros_like
    T: sampan.core.tensor.Tensor
    mT: sampan.core.tensor.Tensor
    data: sampan.core.tensor.Tensor
