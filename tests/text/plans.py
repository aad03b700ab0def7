"""What an encoder's plan must look like, however the encoder was spelt."""

from sampan.ops.attention import Attention
from sampan.ops.panels import PackedMatmul

HEAVY = ("matmul", "attention", "layer_norm", "softmax")


def assert_fused(plan, layers, activation="gelu"):
    embedding, *steps = (x for x in plan.op_names() if any(word in x for word in HEAVY))
    assert embedding.endswith("add+layer_norm") and embedding.count("gather") >= 3
    joined = ["packed_matmul+add+add", "layer_norm"]
    block = ["packed_matmul+add", "attention", *joined, f"packed_matmul+add+{activation}", *joined]
    steps = [x.removeprefix("multiply+") if x.endswith("attention") else x for x in steps]
    assert [x.replace("gather+", "").replace("+gather", "") for x in steps[: 7 * layers]] == (
        block * layers
    )


def is_packed(plan):
    return "host:nonzero" in plan.op_names()


def computes_one_token_last(plan):
    """After the last attention, which has one query a sequence, no product has a row a token."""
    nodes = plan.graph.nodes
    *earlier, last = (node for node in nodes if isinstance(node.op, Attention))
    later = [x for x in nodes[nodes.index(last) :] if isinstance(x.op, PackedMatmul)]
    rows = {str(x.inputs[0].shape[0]) for x in later}
    return last.op.single and not earlier[0].op.single and rows == {str(last.shape[1])}


def predictor_plan(predictor):
    [stretch] = predictor._runner._stretches.values()
    [[trace]] = stretch._traces._by_call.values()
    return trace.plan
