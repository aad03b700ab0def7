"""Attributes that a declaration need not read, because they cannot change a result."""

from typing import Any

# Where an operator came from, and where and by which library it would run.
_PLACING = """op_role op_role_var op_namescope op_device struct_name origin_id name place place_type
    dst_place_type force_cpu use_cudnn use_mkldnn use_onednn mkldnn_data_type onednn_data_type
    exhaustive_search workspace_size_MB use_addto inplace in_place is_inplace infer_flags in_dtype
    runtime_shape @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@ numeric_stable_mode"""
_TRAINING = """is_test stop_gradient persistable momentum summary_decay_rate sync_stats update_norm
    sparse is_sparse is_distributed remote_prefetch grad_inplace epmap table_names height_sections
    trainer_id slot entry entry_config table_class fix_seed skip_eager_deletion_vars"""
# Settings of a quantisation or a fusion that something else would have to switch on.
_DORMANT = """with_quant_attr out_threshold quantization_type skip_quant bit_length weight_bits
    activation_bits fuse_brelu_threshold"""
_HINTS = frozenset(f"{_PLACING} {_TRAINING} {_DORMANT}".split())
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "axis": (-1,),  # Of operators that broadcast as NumPy does.
    "data_format": ("AnyLayout", "NCHW"),  # Of operators that treat all axes alike.
    "head_number": (1,),
    "out_dtype": (-1,),
    "ring_id": (-1,),  # No other process takes part.
    "unpooling_type": ("max",),
}


def is_hint(name: str, value: Any) -> bool:
    """Besides those listed, an option that is switched off, or a factor of one."""
    if name in _HINTS or not value or value in _NEUTRAL.get(name, ()):
        return True
    if name.lower().startswith("scale_"):
        return value in (1, [1])
    return name.endswith("0_threshold")  # The range that calibration found for a tensor.
