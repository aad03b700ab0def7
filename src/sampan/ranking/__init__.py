"""Click models: slot datasets, passes over a growing sparse table, ranking ops and metrics."""

from sampan.core.public import publish

_OPS = """alias_method batch_fc continuous_value_model cross_norm_layer_hadamard data_norm
fused_concat fused_seqpool_concat fused_seqpool_cvm fused_seqpool_cvm_with_conv
fused_seqpool_cvm_with_diff_thres masked_data_norm rank_attention rank_attention2 relu scaled_fc
sequence_pad sequence_pool"""

_HOMES = {
    "ops.ragged": "Ragged",
    "ops.ranking": _OPS,
    "ops.row_layout": "UpdateRule",
    "ops.update_rules": "AdaGrad Adam PerElementAdaGrad SGD SharedAdam",
    "ranking.box": "BoxWrapper",
    "ranking.datasets.boxes": "BoxPSDataset InputTableDataset PadBoxSlotDataset",
    "ranking.datasets.factory": "DatasetFactory",
    "ranking.datasets.in_memory": "InMemoryDataset",
    "ranking.datasets.slots": "Slot",
    "ranking.datasets.streamed": "QueueDataset",
    "ranking.dumps": "Dump",
    "ranking.estimator": "ClickModel",
    "ranking.export": "save_inference_model",
    "ranking.inputs": "lookup_input",
    "ranking.layers": "AliasMethod BatchFC CrossNormHadamard DataNorm RankAttention ScaledFC",
    "ranking.pulling": """pull_box_extended_sparse pull_box_sparse pull_sums
    _pull_box_extended_sparse _pull_box_sparse""",
    "ranking.retention": "Retention",
    "ranking.table.serving": "ServingTable",
    "ranking.training": "Trainer",
    "ranking.workers.syncing": "BoxPSOptimizer",
}

publish(globals(), {x: f"sampan.{home}" for home, names in _HOMES.items() for x in names.split()})
