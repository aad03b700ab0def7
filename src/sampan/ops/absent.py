"""Members of Paddle's Tensor that sampan lacks, so that each can say so.

A `__getattr__` would need no list, but it would slow the look-up of every attribute that exists.
"""

from typing import NoReturn

from sampan.core.public import lacking

NAMES = """
angle as_complex as_real as_strided block cauchy_ cdouble cfloat cholesky cholesky_inverse
cholesky_solve coalesce cols combinations complex128 complex64 cond corrcoef cov create_parameter
create_tensor crows data_ptr dense_dim eig eigvals eigvalsh fill_diagonal_tensor
fill_diagonal_tensor_ frexp gammainc gammainc_ gammaincc gammaincc_ gcd gcd_ geometric_ get_device
get_map_tensor get_selected_rows get_strides get_tensor grad_ grad_fn histogramdd
householder_product i0 i0_ i0e i1 i1e imag indices inplace_version inverse is_coalesced is_dense
is_dist is_same_shape is_selected_rows is_sparse is_sparse_coo is_sparse_csr istft layout lcm lcm_
log_normal_ lstsq lu lu_unpack matrix_power multigammaln multigammaln_ nextafter nnz num_shard
offset ormqr pca_lowrank pin_memory pinv placements polar polygamma polygamma_ process_mesh qr
random_ reconstruct_from_ resize_ rows set_ set_string_list set_tensor set_vocab slogdet solve
sparse_dim split_with_sizes stft stride strides svd_lowrank to_dense to_sparse_coo to_sparse_csr
top_p_sampling type value values view_as_complex view_as_real where_
apply apply_ isreal reduce_as vander add_n block_diag broadcast_shape broadcast_shapes
broadcast_tensors concat is_tensor multi_dot multiplex stack
equal_ not_equal_ greater_equal_ greater_than_ less_ less_equal_ less_than_
""".split()  # noqa: SIM905


class Absent:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, *_: object) -> NoReturn:
        raise AttributeError(lacking(f"Tensor.{self.name}"))
