import numpy as np
import paddle
from common import ids, seeded, show
from paddle import nn


class Tagger(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(30, 8, padding_idx=0)
        self.lstm = nn.LSTM(8, 6, num_layers=2, direction="bidirect")
        self.gru = nn.GRU(12, 6, time_major=True)
        self.out = nn.Linear(6, 5)
        self.transitions = self.create_parameter([5, 5], dtype="float32")

    def forward(self, words, lengths):
        hidden, (last, _) = self.lstm(self.embedding(words), sequence_length=lengths)
        hidden, _ = self.gru(hidden.transpose([1, 0, 2]), last[-1:])
        return self.out(hidden.transpose([1, 0, 2]))

    def log_partition(self, scores, mask):
        alpha = scores[:, 0]
        for t in range(1, scores.shape[1]):
            paths = alpha.unsqueeze(2) + self.transitions + scores[:, t].unsqueeze(1)
            keep = mask[:, t].unsqueeze(-1)
            alpha = keep * paddle.logsumexp(paths, 1) + (1 - keep) * alpha
        return paddle.logsumexp(alpha, axis=-1)


model = seeded(Tagger())
model.embedding.weight.set_value(model.embedding.weight.numpy() * (np.arange(30) > 0)[:, None])
show("names", *sorted(model.state_dict()))
clip = nn.ClipGradByGlobalNorm(1.0)
optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters(), grad_clip=clip)
for _ in range(3):
    lengths = paddle.to_tensor([6, 3, 4])
    words, tags = paddle.to_tensor(ids(30, 3, 6)), paddle.to_tensor(ids(5, 3, 6))
    mask = nn.functional.sequence_mask(lengths, maxlen=paddle.shape(words)[1], dtype="float32")
    scores = model(words, lengths)
    gold = (scores * nn.functional.one_hot(tags, 5)).sum(-1)
    moves = paddle.gather(model.transitions.flatten(), (tags[:, :-1] * 5 + tags[:, 1:]).flatten())
    gold = (gold * mask).sum(1) + (moves.reshape([3, -1]) * mask[:, 1:]).sum(1)
    loss = paddle.mean(model.log_partition(scores, mask) - gold)
    tags[mask == 0] = -100
    loss += nn.CrossEntropyLoss(ignore_index=-100)(scores.reshape([-1, 5]), tags.reshape([-1]))
    loss.backward()
    optimizer.minimize(loss)
    model.clear_gradients()
    show("loss", loss, scores.argmax(axis=-1))
