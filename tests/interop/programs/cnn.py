import numpy as np
import paddle
import paddle.nn.functional as F
from common import floats, ids, seeded, show
from paddle import nn
from paddle.io import DataLoader, Dataset

paddle.seed(1)
paddle.set_device("gpu" if paddle.device.cuda.device_count() else "cpu")


class Digits(Dataset):
    def __init__(self):
        super().__init__()
        self.images, self.labels = floats(20, 1, 12, 12), ids(4, 20, 1)

    def __getitem__(self, index):
        return self.images[index], self.labels[index]

    def __len__(self):
        return len(self.labels)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2D(1, 8, 3, padding="SAME", bias_attr=False), nn.BatchNorm2D(8), nn.ReLU()
        )
        self.depthwise = self.add_sublayer("dw", nn.Conv2D(8, 8, 3, 1, 1, groups=8))
        self.norm = nn.BatchNorm(8, act="relu")
        self.squeeze = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(8, 8, 1), nn.Hardsigmoid())
        self.head = nn.Linear(in_features=288, out_features=4)

    def forward(self, x):
        x = F.max_pool2d(self.stem(x), kernel_size=2, stride=2)
        y = self.norm(self.depthwise(x))
        y *= self.squeeze(y)
        y += x
        return self.head(paddle.flatten(y, start_axis=1, stop_axis=-1))


model = paddle.DataParallel(seeded(Net()))
show("names", *model.state_dict())
rate = paddle.optimizer.lr.PiecewiseDecay([2], [0.01, 0.005])
optimizer = paddle.optimizer.Momentum(
    rate, 0.9, model.parameters(), weight_decay=paddle.regularizer.L2Decay(1e-3)
)
loader = DataLoader(Digits(), batch_size=8, places=paddle.CPUPlace())
for epoch in range(2):
    model.train()
    for step, (image, label) in enumerate(loader()):
        logits = model(image)
        loss = F.cross_entropy(logits, label)
        accuracy = paddle.metric.accuracy(input=F.softmax(logits), label=label, k=2)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        rate.step()
        show(f"{epoch} {step} {loss.item():.3f}", loss, accuracy, optimizer.get_lr())
model.eval()
with paddle.no_grad():
    logits = model(image)
show("eval", logits, np.argmax(logits.numpy(), 1), (logits.argmax(1) == label.squeeze()).sum())
show("summary", *paddle.summary(model._layers, (1, 1, 12, 12)).values())
show("count", sum(p.numel() for p in model.parameters()), sum(p.size for p in model.parameters()))
