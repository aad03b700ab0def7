import math

import numpy as np
import paddle
import paddle.nn.functional as F
from common import floats, ids, seeded, show
from paddle import nn


def linear(inputs, outputs):
    normal = nn.initializer.Normal(std=1 / math.sqrt(inputs))
    decay = paddle.regularizer.L2Decay(coeff=1e-3)
    return nn.Linear(inputs, outputs, paddle.ParamAttr(initializer=normal, regularizer=decay))


class Ranker(nn.Layer):
    """A factorisation machine, crosses, an interaction network, attention and experts."""

    def __init__(self, sparse):
        super().__init__()
        attr = paddle.framework.ParamAttr("table", nn.initializer.TruncatedNormal(0.0, 0.1))
        self.embedding = nn.Embedding(50, 4, sparse=sparse, weight_attr=attr)
        self.dense = paddle.create_parameter(
            [1, 3, 4], "float32", default_initializer=nn.initializer.Constant(value=1.0)
        )
        self.interaction = nn.Conv2D(49, 3, (1, 1), bias_attr=False)
        self.attention = nn.Sequential(linear(16, 6), nn.PReLU(), linear(6, 1))
        self.experts = [self.add_sublayer(f"expert_{i}", linear(35, 5)) for i in range(3)]
        self.cross, self.gate, self.out = linear(28, 1), linear(35, 3), linear(5, 2)

    def forward(self, slots, dense, history):
        sparse = self.embedding(paddle.concat(slots, axis=1))
        fields = paddle.concat([sparse, paddle.unsqueeze(dense, axis=2) * self.dense], 1)
        pairs = paddle.square(paddle.sum(fields, 1)) - paddle.sum(paddle.square(fields), 1)
        flat = paddle.reshape(fields, shape=[-1, 28])
        crossed = paddle.multiply(flat, self.cross(flat)) + flat
        columns = paddle.reshape(paddle.transpose(fields, [0, 2, 1]), [-1, 4, 7, 1])
        outer = paddle.matmul(columns, columns.reshape([-1, 4, 1, 7])).reshape([0, 4, 49])
        maps = self.interaction(outer.transpose([0, 2, 1]).unsqueeze(2)).sum([2, 3])
        seen = self.embedding(history)
        target = paddle.tile(sparse[:, :1], [1, paddle.shape(seen)[1], 1])
        weights = self.attention(paddle.concat([seen, target, seen - target, seen * target], 2))
        weights = weights + paddle.cast(history == 0, "float32").unsqueeze(-1) * -1e9
        interest = paddle.bmm(F.softmax(paddle.scale(weights, 0.5), 1).transpose([0, 2, 1]), seen)
        joined = paddle.concat([crossed, maps, interest.squeeze(1)], axis=-1)
        experts = paddle.stack([F.relu(expert(joined)) for expert in self.experts], 1)
        mixed = paddle.einsum("be,bed->bd", F.softmax(self.gate(joined)), experts)
        scores = paddle.clip(F.softmax(self.out(mixed)), min=1e-15, max=1.0 - 1e-15)
        click = paddle.slice(scores, axes=[1], starts=[1], ends=[2])
        return F.sigmoid(paddle.add_n([click, 0.5 * pairs.sum(1, keepdim=True)]))


# On a sparse gradient, Paddle's Adam corrects its bias as if it were a step further on.
for kind, sparse in [("Adam", False), ("SGD", True), ("Adagrad", True)]:
    with paddle.utils.unique_name.guard():
        model = seeded(Ranker(sparse))
    optimizer = getattr(paddle.optimizer, kind)(0.01, parameters=model.parameters())
    auc = paddle.metric.Auc("ROC")
    for _ in range(3):
        slots = [paddle.to_tensor(ids(50, 16).astype("int64").reshape(-1, 1)) for _ in range(4)]
        label = paddle.to_tensor(ids(2, 16, 1))
        click = model.forward(
            slots, paddle.to_tensor(floats(16, 3)), paddle.to_tensor(ids(9, 16, 5))
        )
        loss = paddle.mean(x=F.log_loss(input=click, label=paddle.cast(label, dtype="float32")))
        optimizer.clear_grad()
        loss.backward()
        optimizer.step()
        auc.update(preds=paddle.concat(x=[1 - click, click], axis=1).numpy(), labels=label.numpy())
        show(kind, float(loss), auc.accumulate())
    show(
        "table", np.abs(model.embedding.weight.numpy()).sum(), *(p.name for p in model.parameters())
    )
