"""The small tensor work of reinforcement learning and detection, partly in PyTorch's spelling."""

import numpy as np
import paddle
import paddle.nn.functional as F
from common import floats, ids, seeded, show
from paddle import nn


class Values(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 8), nn.SiLU(), nn.Linear(8, 3)])
        self.gain = nn.Parameter(paddle.ones(3))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x * self.gain


online, target = seeded(Values()), Values()
target.load_state_dict(online.state_dict())
target.requires_grad_(False)
optimizer = paddle.optimizer.SGD(0.1, online.parameters())
for _ in range(2):
    state, action = paddle.from_numpy(floats(5, 4)), paddle.to_tensor(ids(3, 5)).long()
    ended = paddle.to_tensor([0, 1, 0, 0, 1]).bool()
    goal = 1 + 0.9 * target(state).max(1) * (~ended).float()
    loss = F.mse_loss(online(state).gather(1, action.view(-1, 1)).squeeze(dim=1), goal)
    online.zero_grad()
    loss.backward()
    optimizer.step()
    for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
        slow.data = 0.5 * slow.data + 0.5 * fast.data
    show("loss", loss, state.size(0), target.gain)

boxes = paddle.to_tensor(np.sort(np.abs(floats(5, 2, 2)), 1).reshape(5, 4))
corner = paddle.maximum(boxes[:, None, :2], boxes[:, :2])
overlap = (paddle.minimum(boxes[:, None, 2:], boxes[:, 2:]) - corner).clip(min=0).prod(-1)
overlap.diagonal().zero_()
left, top, right, bottom = paddle.split(boxes, 4, axis=-1)
right -= left
top.scale_(2.0)
kept = paddle.nonzero(overlap.max(0) > 0.01).flatten()
show("boxes", overlap, boxes, boxes[kept], paddle.argsort(bottom[:, 0], descending=True))
grid = paddle.stack(paddle.meshgrid(paddle.arange(2), paddle.arange(3)), axis=-1)
show("grid", grid / 2, grid // 2, grid % 2, grid * 0.5, grid.sum() > 3, paddle.unique(grid))
show("idioms", 3 in grid.flatten().tolist(), len(boxes), f"{float(boxes[0, 0]):.2f}", int(kept[0]))
show("mixed", boxes * np.float32(2), boxes[0] + paddle.to_tensor(1), boxes.mean().numpy())
x = boxes[:3]
show("new", paddle.pdist(x), paddle.renorm(x, 2, 0, 1.5), paddle.block_diag([x[0], x[1:, :2]]))
show("integrals", paddle.trapezoid(x, dx=0.5), paddle.cumulative_trapezoid(x, x[:, 0], axis=0))
show("reduced", x.scatter_reduce(1, grid[0] % 2, x[:, :2], "prod"), F.swiglu(x))
show("taken", paddle.take_along_dim(x, grid[0], 1), x.repeat(1, 2), x.softmax(dim=0))
for pad in (nn.ReflectionPad1D(2), nn.CircularPad1d((1, 0)), nn.ConstantPad1D(1, 3.0)):
    show("padded", pad(x[None]))
show("printed", str(x.dtype), str(x.place), x.shape == [3, 4])
image = paddle.to_tensor(floats(1, 2, 4, 5))
pooled = F.max_pool2d(image[..., :4], 2, return_mask=True)
show("unpooled", nn.MaxUnPool2D(2)(*pooled), F.max_unpool2d(*pooled, 2, output_size=image.shape))
show("spectral", nn.SpectralNorm(image.shape, 1, 200)(image), image.shape[:2] == (1, 2))
weight = nn.Linear(300, 100).weight
for fill in (nn.init.kaiming_uniform_, nn.init.xavier_normal_, nn.init.orthogonal_, nn.init.ones_):
    fill(weight)
    show("filled", f"{float(weight.square().mean()):.0e}")
