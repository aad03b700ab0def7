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
import sampan.ops.rearranging
import sampan.ops.reductions
import sampan.ops.reshaping
import sampan.ops.scaling
import sampan.ops.scattering
import sampan.ops.selecting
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
    argwhere = sampan.ops.selecting.argwhere
    astype = sampan.ops.elementwise.cast
    atleast_1d = sampan.ops.reshaping.atleast_1d
    atleast_2d = sampan.ops.reshaping.atleast_2d
    atleast_3d = sampan.ops.reshaping.atleast_3d
    backward = sampan.core.autograd.backward
    bitwise_and = sampan.ops.logic.bitwise_and
    bitwise_and_ = sampan.ops.logic.bitwise_and
    bitwise_not = sampan.ops.logic.bitwise_not
    bitwise_not_ = sampan.ops.logic.bitwise_not
    bitwise_or = sampan.ops.logic.bitwise_or
    bitwise_or_ = sampan.ops.logic.bitwise_or
    broadcast_to = sampan.ops.views.expand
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
    crop = sampan.ops.reshaping.crop
    cuda = sampan.ops.inspection.cuda
    cumsum = sampan.ops.reductions.cumsum
    cumsum_ = sampan.ops.reductions.cumsum
    diag_embed = sampan.ops.rearranging.diag_embed
    diagonal = sampan.ops.rearranging.diagonal
    diagonal_scatter = sampan.ops.rearranging.diagonal_scatter
    dim = sampan.ops.inspection.dim
    divide = sampan.ops.arithmetic.divide
    divide_ = sampan.ops.arithmetic.divide
    dsplit = sampan.ops.reshaping.dsplit
    element_size = sampan.ops.inspection.element_size
    equal = sampan.ops.logic.equal
    erf = sampan.ops.activations.erf
    erf_ = sampan.ops.activations.erf
    exp = sampan.ops.activations.exp
    exp_ = sampan.ops.activations.exp
    expand = sampan.ops.views.expand
    expand_as = sampan.ops.reshaping.expand_as
    fill_ = sampan.ops.in_place.fill_
    fill_diagonal = sampan.ops.rearranging.fill_diagonal
    flatten = sampan.ops.views.flatten
    flatten_ = sampan.ops.views.flatten
    flip = sampan.ops.rearranging.flip
    floor_divide = sampan.ops.arithmetic.floor_divide
    floor_divide_ = sampan.ops.arithmetic.floor_divide
    full_like = sampan.ops.creation.full_like
    gather = sampan.ops.indexing.gather
    gather_nd = sampan.ops.selecting.gather_nd
    gradient = sampan.ops.inspection.gradient
    greater_equal = sampan.ops.logic.greater_equal
    greater_than = sampan.ops.logic.greater_than
    hsplit = sampan.ops.reshaping.hsplit
    index_add = sampan.ops.scattering.index_add
    index_add_ = sampan.ops.scattering.index_add
    index_fill = sampan.ops.scattering.index_fill
    index_put = sampan.ops.scattering.index_put
    index_put_ = sampan.ops.scattering.index_put
    index_sample = sampan.ops.selecting.index_sample
    index_select = sampan.ops.selecting.index_select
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
    masked_scatter = sampan.ops.scattering.masked_scatter
    masked_select = sampan.ops.selecting.masked_select
    matmul = sampan.ops.products.matmul
    matrix_transpose = sampan.ops.reshaping.matrix_transpose
    max = sampan.ops.reductions.max
    maximum = sampan.ops.arithmetic.maximum
    mean = sampan.ops.reductions.mean
    minimum = sampan.ops.arithmetic.minimum
    moveaxis = sampan.ops.views.moveaxis
    multiply = sampan.ops.arithmetic.multiply
    multiply_ = sampan.ops.arithmetic.multiply
    narrow = sampan.ops.reshaping.narrow
    ndimension = sampan.ops.inspection.ndimension
    neg = sampan.ops.arithmetic.neg
    neg_ = sampan.ops.arithmetic.neg
    new_full = sampan.ops.creation.new_full
    nonzero = sampan.ops.selecting.nonzero
    not_equal = sampan.ops.logic.not_equal
    numel = sampan.ops.inspection.numel
    ones_like = sampan.ops.creation.ones_like
    permute = sampan.ops.reshaping.permute
    pow = sampan.ops.arithmetic.pow
    pow_ = sampan.ops.arithmetic.pow
    put_along_axis = sampan.ops.scattering.put_along_axis
    put_along_axis_ = sampan.ops.scattering.put_along_axis
    rank = sampan.ops.inspection.rank
    ravel = sampan.ops.reshaping.ravel
    register_hook = sampan.core.autograd.register_hook
    repeat_interleave = sampan.ops.rearranging.repeat_interleave
    reshape = sampan.ops.views.reshape
    reshape_ = sampan.ops.views.reshape
    retain_grads = sampan.core.autograd.retain_grads
    reverse = sampan.ops.rearranging.reverse
    roll = sampan.ops.rearranging.roll
    rot90 = sampan.ops.rearranging.rot90
    rsqrt = sampan.ops.arithmetic.rsqrt
    rsqrt_ = sampan.ops.arithmetic.rsqrt
    scale = sampan.ops.scaling.scale
    scale_ = sampan.ops.scaling.scale
    scatter = sampan.ops.scattering.scatter
    scatter_ = sampan.ops.scattering.scatter
    scatter_add = sampan.ops.scattering.scatter_add
    scatter_nd = sampan.ops.scattering.scatter_nd
    scatter_nd_add = sampan.ops.scattering.scatter_nd_add
    select_scatter = sampan.ops.scattering.select_scatter
    sigmoid = sampan.ops.activations.sigmoid
    sigmoid_ = sampan.ops.activations.sigmoid
    slice = sampan.ops.slicing.slice
    slice_scatter = sampan.ops.scattering.slice_scatter
    split = sampan.ops.slicing.split
    sqrt = sampan.ops.arithmetic.sqrt
    sqrt_ = sampan.ops.arithmetic.sqrt
    square = sampan.ops.arithmetic.square
    square_ = sampan.ops.arithmetic.square
    squeeze = sampan.ops.views.squeeze
    squeeze_ = sampan.ops.views.squeeze
    strided_slice = sampan.ops.slicing.strided_slice
    subtract = sampan.ops.arithmetic.subtract
    subtract_ = sampan.ops.arithmetic.subtract
    sum = sampan.ops.reductions.sum
    swapaxes = sampan.ops.views.transpose
    t = sampan.ops.reshaping.t
    t_ = sampan.ops.reshaping.t
    take = sampan.ops.selecting.take
    take_along_axis = sampan.ops.selecting.take_along_axis
    tanh = sampan.ops.activations.tanh
    tanh_ = sampan.ops.activations.tanh
    tensor_split = sampan.ops.reshaping.tensor_split
    tile = sampan.ops.rearranging.tile
    to = sampan.ops.inspection.to
    transpose = sampan.ops.views.transpose
    transpose_ = sampan.ops.views.transpose
    unbind = sampan.ops.slicing.unbind
    unflatten = sampan.ops.reshaping.unflatten
    unfold = sampan.ops.rearranging.unfold
    unsqueeze = sampan.ops.views.unsqueeze
    unsqueeze_ = sampan.ops.views.unsqueeze
    unstack = sampan.ops.slicing.unstack
    view = sampan.ops.reshaping.view
    view_as = sampan.ops.reshaping.view_as
    vsplit = sampan.ops.reshaping.vsplit
    where = sampan.ops.elementwise.where
    zero_ = sampan.ops.in_place.zero_
    zeros_like = sampan.ops.creation.zeros_like
    T: sampan.core.tensor.Tensor
    mT: sampan.core.tensor.Tensor
    data: sampan.core.tensor.Tensor
