import math

import numpy as np
import paddle
import paddle.nn.functional as F
import paddle.tensor as tensor
from common import ids, seeded, show
from paddle import nn
from paddle.nn.layer.transformer import Transformer


class Translator(nn.Layer):
    def __init__(self, width=16):
        super().__init__()
        self.words = nn.Embedding(20, width)
        table = paddle.zeros([12, width])
        places = paddle.arange(0, 12, dtype="float32").unsqueeze(1)
        rates = paddle.exp(paddle.arange(0, width, 2).astype("float32") * -math.log(1e4) / width)
        table[:, 0::2] = paddle.sin(places * rates)
        table[:, 1::2] = paddle.cos(places * rates)
        self.register_buffer("places", table, persistable=False)
        self.core = Transformer(width, 2, 2, 2, 32, 0.0, "gelu", normalize_before=True)

    def embed(self, words, start=0):
        return self.words(words) * 4 + self.places[start : start + words.shape[1]]

    def scores(self, hidden):
        return tensor.matmul(hidden, self.words.weight, transpose_y=True)

    def forward(self, source, target):
        padding = paddle.cast(source == 0, paddle.get_default_dtype()).unsqueeze([1, 2]) * -1e4
        causal = self.core.generate_square_subsequent_mask(target.shape[1])
        padding.stop_gradient = True
        return self.scores(self.core(self.embed(source), self.embed(target), padding, causal))


model = seeded(Translator())
rate = paddle.optimizer.lr.LinearWarmup(
    paddle.optimizer.lr.CosineAnnealingDecay(0.01, 10), 2, 0.001, 0.01
)
decayed = [p.name for n, p in model.named_parameters() if "bias" not in n and "norm" not in n]
optimizer = paddle.optimizer.AdamW(
    rate,
    epsilon=1e-4,
    parameters=model.parameters(),
    weight_decay=0.1,
    apply_decay_param_fun=lambda name: name in decayed,
)
for step in range(6):
    source, target = paddle.to_tensor(ids(20, 3, 5)), paddle.to_tensor(ids(20, 3, 7))
    smooth = F.label_smooth(F.one_hot(target[:, 1:], 20), epsilon=0.1)
    loss = F.cross_entropy(model(source, target[:, :-1]), smooth, soft_label=True, reduction="none")
    (loss.mean() / 2).backward()
    if step % 2:
        optimizer.step()
        rate.step()
        optimizer.clear_grad()
    show("loss", loss.mean(), list(loss.shape), rate.get_lr())

model.eval()
with paddle.no_grad():
    memory = model.core.encoder(model.embed(source))
    cache = model.core.decoder.gen_cache(memory)
    words = paddle.full([3, 1], 1, dtype="int64")
    done = paddle.zeros([3, 1], dtype="bool")
    for place in range(4):
        hidden, cache = model.core.decoder(model.embed(words[:, -1:], place), memory, cache=cache)
        best, choices = paddle.topk(F.log_softmax(model.scores(hidden)[:, -1, :]), k=3)
        chosen = paddle.where(done, paddle.zeros_like(choices[:, :1]), choices[:, :1])
        done = paddle.logical_or(done, chosen == 2)
        words = paddle.concat([words, chosen], axis=-1)
        if paddle.all(done):
            break
show("decoded", words, best, np.array(done))
