# Written by `make stubs` from ops/methods.py. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="assignment, misc, override"
import builtins
import sampan.core.autograd
import sampan.core.place
import sampan.core.tensor
import sampan.ops.activations
import sampan.ops.arithmetic
import sampan.ops.bitwise
import sampan.ops.bounds
import sampan.ops.contraction
import sampan.ops.conversions
import sampan.ops.creation
import sampan.ops.elementwise
import sampan.ops.exponentials
import sampan.ops.extreme_places
import sampan.ops.grids
import sampan.ops.in_place
import sampan.ops.indexing
import sampan.ops.inspection
import sampan.ops.lengths
import sampan.ops.logic
import sampan.ops.methods
import sampan.ops.normalisation
import sampan.ops.products
import sampan.ops.quadrature
import sampan.ops.quantiles
import sampan.ops.random
import sampan.ops.rearranging
import sampan.ops.reductions
import sampan.ops.reshaping
import sampan.ops.rounding
import sampan.ops.scaling
import sampan.ops.scans
import sampan.ops.scattering
import sampan.ops.searching
import sampan.ops.selecting
import sampan.ops.slicing
import sampan.ops.sorting
import sampan.ops.special
import sampan.ops.statistics
import sampan.ops.subscripts
import sampan.ops.trigonometry
import sampan.ops.vector_products
import sampan.ops.views

class TensorMethods:
    __abs__ = sampan.ops.arithmetic.abs
    __add__ = sampan.ops.arithmetic.add
    __and__ = sampan.ops.bitwise.bitwise_and
    __eq__ = sampan.ops.logic.equals
    __floordiv__ = sampan.ops.arithmetic.floor_divide
    __ge__ = sampan.ops.logic.greater_equal
    __getitem__ = sampan.ops.subscripts.getitem
    __gt__ = sampan.ops.logic.greater_than
    __imod__ = sampan.ops.rounding.remainder
    __imul__ = sampan.ops.arithmetic.multiply
    __invert__ = sampan.ops.bitwise.bitwise_not
    __ipow__ = sampan.ops.arithmetic.pow
    __itruediv__ = sampan.ops.arithmetic.divide
    __le__ = sampan.ops.logic.less_equal
    __lshift__ = sampan.ops.bitwise.bitwise_left_shift
    __lt__ = sampan.ops.logic.less_than
    __matmul__ = sampan.ops.products.matmul
    __mod__ = sampan.ops.rounding.remainder
    __mul__ = sampan.ops.arithmetic.multiply
    __ne__ = sampan.ops.logic.differs
    __neg__ = sampan.ops.arithmetic.neg
    __or__ = sampan.ops.bitwise.bitwise_or
    __pos__ = sampan.ops.arithmetic.positive
    __pow__ = sampan.ops.arithmetic.pow
    def __radd__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rand__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rfloordiv__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rlshift__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rmatmul__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rmod__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rmul__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __ror__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rpow__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rrshift__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    __rshift__ = sampan.ops.bitwise.bitwise_right_shift
    def __rsub__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rtruediv__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    def __rxor__(self, other: sampan.ops.elementwise.Operand) -> sampan.core.tensor.Tensor: ...
    __setitem__ = sampan.ops.subscripts.setitem
    __sub__ = sampan.ops.arithmetic.subtract
    __truediv__ = sampan.ops.arithmetic.divide
    __xor__ = sampan.ops.bitwise.bitwise_xor
    abs = sampan.ops.arithmetic.abs
    abs_ = sampan.ops.arithmetic.abs
    acos = sampan.ops.trigonometry.acos
    acos_ = sampan.ops.trigonometry.acos
    acosh = sampan.ops.trigonometry.acosh
    acosh_ = sampan.ops.trigonometry.acosh
    add = sampan.ops.arithmetic.add
    add_ = sampan.ops.arithmetic.add
    addmm = sampan.ops.vector_products.addmm
    addmm_ = sampan.ops.vector_products.addmm
    all = sampan.ops.reductions.all
    allclose = sampan.ops.logic.allclose
    amax = sampan.ops.reductions.max
    amin = sampan.ops.reductions.min
    any = sampan.ops.reductions.any
    argmax = sampan.ops.extreme_places.argmax
    argmin = sampan.ops.extreme_places.argmin
    argsort = sampan.ops.sorting.argsort
    argwhere = sampan.ops.selecting.argwhere
    asin = sampan.ops.trigonometry.asin
    asin_ = sampan.ops.trigonometry.asin
    asinh = sampan.ops.trigonometry.asinh
    asinh_ = sampan.ops.trigonometry.asinh
    astype = sampan.ops.elementwise.cast
    atan = sampan.ops.trigonometry.atan
    atan2 = sampan.ops.trigonometry.atan2
    atan_ = sampan.ops.trigonometry.atan
    atanh = sampan.ops.trigonometry.atanh
    atanh_ = sampan.ops.trigonometry.atanh
    atleast_1d = sampan.ops.reshaping.atleast_1d
    atleast_2d = sampan.ops.reshaping.atleast_2d
    atleast_3d = sampan.ops.reshaping.atleast_3d
    backward = sampan.core.autograd.backward
    baddbmm = sampan.ops.vector_products.addmm
    baddbmm_ = sampan.ops.vector_products.addmm
    bernoulli = sampan.ops.random.bernoulli
    bernoulli_ = sampan.ops.random.bernoulli_
    def bfloat16(self) -> sampan.core.tensor.Tensor: ...
    bincount = sampan.ops.searching.bincount
    bitwise_and = sampan.ops.bitwise.bitwise_and
    bitwise_and_ = sampan.ops.bitwise.bitwise_and
    bitwise_invert = sampan.ops.bitwise.bitwise_not
    bitwise_invert_ = sampan.ops.bitwise.bitwise_not
    bitwise_left_shift = sampan.ops.bitwise.bitwise_left_shift
    bitwise_left_shift_ = sampan.ops.bitwise.bitwise_left_shift
    bitwise_not = sampan.ops.bitwise.bitwise_not
    bitwise_not_ = sampan.ops.bitwise.bitwise_not
    bitwise_or = sampan.ops.bitwise.bitwise_or
    bitwise_or_ = sampan.ops.bitwise.bitwise_or
    bitwise_right_shift = sampan.ops.bitwise.bitwise_right_shift
    bitwise_right_shift_ = sampan.ops.bitwise.bitwise_right_shift
    bitwise_xor = sampan.ops.bitwise.bitwise_xor
    bitwise_xor_ = sampan.ops.bitwise.bitwise_xor
    bmm = sampan.ops.vector_products.bmm
    def bool(self) -> sampan.core.tensor.Tensor: ...
    broadcast_to = sampan.ops.views.expand
    bucketize = sampan.ops.searching.bucketize
    def byte(self) -> sampan.core.tensor.Tensor: ...
    cast = sampan.ops.elementwise.cast
    cast_ = sampan.ops.elementwise.cast
    cdist = sampan.ops.lengths.cdist
    ceil = sampan.ops.rounding.ceil
    ceil_ = sampan.ops.rounding.ceil
    def char(self) -> sampan.core.tensor.Tensor: ...
    chunk = sampan.ops.slicing.chunk
    clamp = sampan.ops.bounds.clip
    clamp_ = sampan.ops.bounds.clip
    clear_grad = sampan.ops.in_place.clear_gradient
    clear_gradient = sampan.ops.in_place.clear_gradient
    clip = sampan.ops.bounds.clip
    clip_ = sampan.ops.bounds.clip
    clone = sampan.ops.elementwise.clone
    conj = sampan.ops.inspection.real
    contiguous = sampan.ops.inspection.contiguous
    copy_ = sampan.ops.in_place.copy_
    copysign = sampan.ops.rounding.copysign
    copysign_ = sampan.ops.rounding.copysign
    cos = sampan.ops.trigonometry.cos
    cos_ = sampan.ops.trigonometry.cos
    cosh = sampan.ops.trigonometry.cosh
    cosh_ = sampan.ops.trigonometry.cosh
    count_nonzero = sampan.ops.reductions.count_nonzero
    cpu = sampan.ops.conversions.cpu
    crop = sampan.ops.reshaping.crop
    cross = sampan.ops.vector_products.cross
    cuda = sampan.ops.conversions.cuda
    cummax = sampan.ops.scans.cummax
    cummin = sampan.ops.scans.cummin
    cumprod = sampan.ops.scans.cumprod
    cumprod_ = sampan.ops.scans.cumprod
    cumsum = sampan.ops.scans.cumsum
    cumsum_ = sampan.ops.scans.cumsum
    cumulative_trapezoid = sampan.ops.quadrature.cumulative_trapezoid
    deg2rad = sampan.ops.trigonometry.deg2rad
    detach_ = sampan.ops.conversions.detach_
    diag = sampan.ops.grids.diag
    diag_embed = sampan.ops.rearranging.diag_embed
    diagflat = sampan.ops.grids.diagflat
    diagonal = sampan.ops.rearranging.diagonal
    diagonal_scatter = sampan.ops.rearranging.diagonal_scatter
    diff = sampan.ops.scans.diff
    digamma = sampan.ops.special.digamma
    digamma_ = sampan.ops.special.digamma
    dim = sampan.ops.inspection.dim
    dist = sampan.ops.lengths.dist
    div = sampan.ops.arithmetic.divide
    div_ = sampan.ops.arithmetic.divide
    divide = sampan.ops.arithmetic.divide
    divide_ = sampan.ops.arithmetic.divide
    dot = sampan.ops.vector_products.dot
    def double(self) -> sampan.core.tensor.Tensor: ...
    dsplit = sampan.ops.reshaping.dsplit
    element_size = sampan.ops.inspection.element_size
    empty_like = sampan.ops.creation.zeros_like
    eq = sampan.ops.logic.equal
    equal = sampan.ops.logic.equal
    equal_all = sampan.ops.logic.equal_all
    erf = sampan.ops.activations.erf
    erf_ = sampan.ops.activations.erf
    erfinv = sampan.ops.special.erfinv
    erfinv_ = sampan.ops.special.erfinv
    exp = sampan.ops.activations.exp
    exp_ = sampan.ops.activations.exp
    expand = sampan.ops.views.expand
    expand_as = sampan.ops.reshaping.expand_as
    expm1 = sampan.ops.exponentials.expm1
    expm1_ = sampan.ops.exponentials.expm1
    exponential_ = sampan.ops.random.exponential_
    fill_ = sampan.ops.in_place.fill_
    fill_diagonal_ = sampan.ops.rearranging.fill_diagonal_
    flatten = sampan.ops.views.flatten
    flatten_ = sampan.ops.views.flatten
    flip = sampan.ops.rearranging.flip
    def float(self) -> sampan.core.tensor.Tensor: ...
    def float16(self) -> sampan.core.tensor.Tensor: ...
    def float32(self) -> sampan.core.tensor.Tensor: ...
    def float64(self) -> sampan.core.tensor.Tensor: ...
    floor = sampan.ops.rounding.floor
    floor_ = sampan.ops.rounding.floor
    floor_divide = sampan.ops.arithmetic.floor_divide
    floor_divide_ = sampan.ops.arithmetic.floor_divide
    floor_mod = sampan.ops.rounding.remainder
    floor_mod_ = sampan.ops.rounding.remainder
    fmax = sampan.ops.bounds.fmax
    fmin = sampan.ops.bounds.fmin
    frac = sampan.ops.rounding.frac
    frac_ = sampan.ops.rounding.frac
    full_like = sampan.ops.creation.full_like
    gammaln = sampan.ops.special.lgamma
    gammaln_ = sampan.ops.special.lgamma
    gather = sampan.ops.indexing.gather
    gather_nd = sampan.ops.selecting.gather_nd
    ge = sampan.ops.logic.greater_equal
    gradient = sampan.ops.inspection.gradient
    greater = sampan.ops.logic.greater_than
    greater_equal = sampan.ops.logic.greater_equal
    greater_than = sampan.ops.logic.greater_than
    gt = sampan.ops.logic.greater_than
    def half(self) -> sampan.core.tensor.Tensor: ...
    heaviside = sampan.ops.rounding.heaviside
    histogram = sampan.ops.searching.histogram
    histogram_bin_edges = sampan.ops.searching.histogram_bin_edges
    hsplit = sampan.ops.reshaping.hsplit
    hypot = sampan.ops.trigonometry.hypot
    hypot_ = sampan.ops.trigonometry.hypot
    increment = sampan.ops.arithmetic.increment
    index_add = sampan.ops.scattering.index_add
    index_add_ = sampan.ops.scattering.index_add
    index_fill = sampan.ops.scattering.index_fill
    index_fill_ = sampan.ops.scattering.index_fill
    index_put = sampan.ops.scattering.index_put
    index_put_ = sampan.ops.scattering.index_put
    index_sample = sampan.ops.selecting.index_sample
    index_select = sampan.ops.selecting.index_select
    inner = sampan.ops.vector_products.inner
    def int(self) -> sampan.core.tensor.Tensor: ...
    def int16(self) -> sampan.core.tensor.Tensor: ...
    def int32(self) -> sampan.core.tensor.Tensor: ...
    def int64(self) -> sampan.core.tensor.Tensor: ...
    def int8(self) -> sampan.core.tensor.Tensor: ...
    is_complex = sampan.ops.inspection.is_complex
    is_contiguous = sampan.ops.inspection.is_contiguous
    is_empty = sampan.ops.inspection.is_empty
    is_floating_point = sampan.ops.inspection.is_floating_point
    is_integer = sampan.ops.inspection.is_integer
    isclose = sampan.ops.logic.isclose
    isfinite = sampan.ops.logic.isfinite
    isin = sampan.ops.searching.isin
    isinf = sampan.ops.logic.isinf
    isnan = sampan.ops.logic.isnan
    isneginf = sampan.ops.logic.isneginf
    isposinf = sampan.ops.logic.isposinf
    kron = sampan.ops.vector_products.kron
    kthvalue = sampan.ops.sorting.kthvalue
    ldexp = sampan.ops.exponentials.ldexp
    ldexp_ = sampan.ops.exponentials.ldexp
    le = sampan.ops.logic.less_equal
    lerp = sampan.ops.arithmetic.lerp
    lerp_ = sampan.ops.arithmetic.lerp
    less = sampan.ops.logic.less_than
    less_equal = sampan.ops.logic.less_equal
    less_than = sampan.ops.logic.less_than
    lgamma = sampan.ops.special.lgamma
    lgamma_ = sampan.ops.special.lgamma
    log = sampan.ops.activations.log
    log10 = sampan.ops.exponentials.log10
    log10_ = sampan.ops.exponentials.log10
    log1p = sampan.ops.exponentials.log1p
    log1p_ = sampan.ops.exponentials.log1p
    log2 = sampan.ops.exponentials.log2
    log2_ = sampan.ops.exponentials.log2
    log_ = sampan.ops.activations.log
    logaddexp = sampan.ops.exponentials.logaddexp
    logcumsumexp = sampan.ops.scans.logcumsumexp
    logical_and = sampan.ops.logic.logical_and
    logical_and_ = sampan.ops.logic.logical_and
    logical_not = sampan.ops.logic.logical_not
    logical_not_ = sampan.ops.logic.logical_not
    logical_or = sampan.ops.logic.logical_or
    logical_or_ = sampan.ops.logic.logical_or
    logical_xor = sampan.ops.logic.logical_xor
    logical_xor_ = sampan.ops.logic.logical_xor
    logit = sampan.ops.exponentials.logit
    logit_ = sampan.ops.exponentials.logit
    logsumexp = sampan.ops.reductions.logsumexp
    def long(self) -> sampan.core.tensor.Tensor: ...
    lt = sampan.ops.logic.less_than
    masked_fill = sampan.ops.elementwise.masked_fill
    masked_fill_ = sampan.ops.elementwise.masked_fill
    masked_scatter = sampan.ops.scattering.masked_scatter
    masked_scatter_ = sampan.ops.scattering.masked_scatter
    masked_select = sampan.ops.selecting.masked_select
    matmul = sampan.ops.products.matmul
    matrix_transpose = sampan.ops.reshaping.matrix_transpose
    max = sampan.ops.reductions.max
    maximum = sampan.ops.bounds.maximum
    mean = sampan.ops.reductions.mean
    median = sampan.ops.quantiles.median
    min = sampan.ops.reductions.min
    minimum = sampan.ops.bounds.minimum
    mm = sampan.ops.vector_products.mm
    mod = sampan.ops.rounding.remainder
    mod_ = sampan.ops.rounding.remainder
    mode = sampan.ops.sorting.mode
    moveaxis = sampan.ops.views.moveaxis
    msort = sampan.ops.sorting.msort
    mul = sampan.ops.arithmetic.multiply
    mul_ = sampan.ops.arithmetic.multiply
    multinomial = sampan.ops.random.multinomial
    multiply = sampan.ops.arithmetic.multiply
    multiply_ = sampan.ops.arithmetic.multiply
    mv = sampan.ops.vector_products.mv
    nan_to_num = sampan.ops.logic.nan_to_num
    nan_to_num_ = sampan.ops.logic.nan_to_num
    nanmean = sampan.ops.statistics.nanmean
    nanmedian = sampan.ops.quantiles.nanmedian
    nanquantile = sampan.ops.quantiles.nanquantile
    nansum = sampan.ops.statistics.nansum
    narrow = sampan.ops.reshaping.narrow
    ndimension = sampan.ops.inspection.ndimension
    ne = sampan.ops.logic.not_equal
    neg = sampan.ops.arithmetic.neg
    neg_ = sampan.ops.arithmetic.neg
    negative = sampan.ops.arithmetic.neg
    new_empty = sampan.ops.creation.new_zeros
    new_full = sampan.ops.creation.new_full
    new_ones = sampan.ops.creation.new_ones
    new_zeros = sampan.ops.creation.new_zeros
    nonzero = sampan.ops.selecting.nonzero
    norm = sampan.ops.lengths.norm
    normal_ = sampan.ops.random.normal_
    not_equal = sampan.ops.logic.not_equal
    numel = sampan.ops.inspection.numel
    ones_like = sampan.ops.creation.ones_like
    outer = sampan.ops.vector_products.outer
    pdist = sampan.ops.lengths.pdist
    permute = sampan.ops.reshaping.permute
    positive = sampan.ops.arithmetic.positive
    pow = sampan.ops.arithmetic.pow
    pow_ = sampan.ops.arithmetic.pow
    prod = sampan.ops.reductions.prod
    put_along_axis = sampan.ops.scattering.put_along_axis
    put_along_axis_ = sampan.ops.scattering.put_along_axis
    quantile = sampan.ops.quantiles.quantile
    rad2deg = sampan.ops.trigonometry.rad2deg
    rand_like = sampan.ops.random.rand_like
    randint_like = sampan.ops.random.randint_like
    randn_like = sampan.ops.random.randn_like
    rank = sampan.ops.inspection.rank
    ravel = sampan.ops.reshaping.ravel
    real = sampan.ops.inspection.real
    reciprocal = sampan.ops.arithmetic.reciprocal
    reciprocal_ = sampan.ops.arithmetic.reciprocal
    register_hook = sampan.core.autograd.register_hook
    remainder = sampan.ops.rounding.remainder
    remainder_ = sampan.ops.rounding.remainder
    renorm = sampan.ops.lengths.renorm
    renorm_ = sampan.ops.lengths.renorm
    repeat = sampan.ops.rearranging.tile
    repeat_interleave = sampan.ops.rearranging.repeat_interleave
    requires_grad_ = sampan.ops.conversions.requires_grad_
    reshape = sampan.ops.views.reshape
    reshape_ = sampan.ops.views.reshape
    retain_grads = sampan.core.autograd.retain_grads
    reverse = sampan.ops.rearranging.reverse
    roll = sampan.ops.rearranging.roll
    rot90 = sampan.ops.rearranging.rot90
    round = sampan.ops.rounding.round
    round_ = sampan.ops.rounding.round
    rsqrt = sampan.ops.arithmetic.rsqrt
    rsqrt_ = sampan.ops.arithmetic.rsqrt
    scale = sampan.ops.scaling.scale
    scale_ = sampan.ops.scaling.scale
    scatter = sampan.ops.scattering.scatter
    scatter_ = sampan.ops.scattering.scatter
    scatter_add = sampan.ops.scattering.scatter_add
    scatter_add_ = sampan.ops.scattering.scatter_add
    scatter_nd = sampan.ops.scattering.scatter_nd
    scatter_nd_add = sampan.ops.scattering.scatter_nd_add
    scatter_reduce = sampan.ops.scattering.scatter_reduce
    searchsorted = sampan.ops.searching.searchsorted
    select_scatter = sampan.ops.scattering.select_scatter
    sgn = sampan.ops.rounding.sign
    shard_index = sampan.ops.searching.shard_index
    def short(self) -> sampan.core.tensor.Tensor: ...
    sigmoid = sampan.ops.activations.sigmoid
    sigmoid_ = sampan.ops.activations.sigmoid
    sign = sampan.ops.rounding.sign
    signbit = sampan.ops.rounding.signbit
    sin = sampan.ops.trigonometry.sin
    sin_ = sampan.ops.trigonometry.sin
    sinc = sampan.ops.trigonometry.sinc
    sinc_ = sampan.ops.trigonometry.sinc
    sinh = sampan.ops.trigonometry.sinh
    sinh_ = sampan.ops.trigonometry.sinh
    slice = sampan.ops.slicing.slice
    slice_scatter = sampan.ops.scattering.slice_scatter
    softmax = sampan.ops.normalisation.softmax
    sort = sampan.ops.sorting.sort
    split = sampan.ops.slicing.split
    sqrt = sampan.ops.arithmetic.sqrt
    sqrt_ = sampan.ops.arithmetic.sqrt
    square = sampan.ops.arithmetic.square
    square_ = sampan.ops.arithmetic.square
    squeeze = sampan.ops.views.squeeze
    squeeze_ = sampan.ops.views.squeeze
    stanh = sampan.ops.exponentials.stanh
    std = sampan.ops.statistics.std
    strided_slice = sampan.ops.slicing.strided_slice
    sub = sampan.ops.arithmetic.subtract
    sub_ = sampan.ops.arithmetic.subtract
    subtract = sampan.ops.arithmetic.subtract
    subtract_ = sampan.ops.arithmetic.subtract
    sum = sampan.ops.reductions.sum
    swapaxes = sampan.ops.views.transpose
    swapdims = sampan.ops.views.transpose
    t = sampan.ops.reshaping.t
    t_ = sampan.ops.reshaping.t
    take = sampan.ops.selecting.take
    take_along_axis = sampan.ops.selecting.take_along_axis
    take_along_dim = sampan.ops.selecting.take_along_dim
    tan = sampan.ops.trigonometry.tan
    tan_ = sampan.ops.trigonometry.tan
    tanh = sampan.ops.activations.tanh
    tanh_ = sampan.ops.activations.tanh
    tensor_split = sampan.ops.reshaping.tensor_split
    tensordot = sampan.ops.contraction.tensordot
    tile = sampan.ops.rearranging.tile
    to = sampan.ops.conversions.to
    topk = sampan.ops.sorting.topk
    trace = sampan.ops.grids.trace
    transpose = sampan.ops.views.transpose
    transpose_ = sampan.ops.views.transpose
    trapezoid = sampan.ops.quadrature.trapezoid
    tril = sampan.ops.grids.tril
    tril_ = sampan.ops.grids.tril
    triu = sampan.ops.grids.triu
    triu_ = sampan.ops.grids.triu
    true_divide = sampan.ops.arithmetic.divide
    trunc = sampan.ops.rounding.trunc
    trunc_ = sampan.ops.rounding.trunc
    type_as = sampan.ops.conversions.type_as
    def uint8(self) -> sampan.core.tensor.Tensor: ...
    unbind = sampan.ops.slicing.unbind
    unflatten = sampan.ops.reshaping.unflatten
    unfold = sampan.ops.rearranging.unfold
    uniform_ = sampan.ops.random.uniform_
    unique = sampan.ops.searching.unique
    unique_consecutive = sampan.ops.searching.unique_consecutive
    unsqueeze = sampan.ops.views.unsqueeze
    unsqueeze_ = sampan.ops.views.unsqueeze
    unstack = sampan.ops.slicing.unstack
    var = sampan.ops.statistics.var
    vecdot = sampan.ops.vector_products.vecdot
    view = sampan.ops.reshaping.view
    view_as = sampan.ops.reshaping.view_as
    vsplit = sampan.ops.reshaping.vsplit
    where = sampan.ops.elementwise.where
    zero_ = sampan.ops.in_place.zero_
    zeros_like = sampan.ops.creation.zeros_like
    T: sampan.core.tensor.Tensor
    mT: sampan.core.tensor.Tensor
    data: sampan.core.tensor.Tensor
    device: sampan.core.place.Place
    is_cuda: builtins.bool
    itemsize: builtins.int
    requires_grad: builtins.bool
