import copy
import pickle

import paddle
from common import floats, seeded, show
from paddle import nn


def build():
    with paddle.utils.unique_name.guard():
        net = nn.Sequential(
            ("body", nn.Linear(4, 6, bias_attr=False)),
            ("norm", nn.BatchNorm1D(6)),
            ("head", nn.Linear(6, 1)),
        )
        rate = paddle.optimizer.lr.OneCycleLR(0.05, 20)
        groups = [
            {"params": net.body.parameters() + net.norm.parameters(), "learning_rate": 0.1},
            {"params": net.head.parameters(), "weight_decay": 0.0},
        ]
        return net, rate, paddle.optimizer.AdamW(rate, parameters=groups, weight_decay=0.1)


def train(net, rate, optimizer):
    for x, y in data:
        loss = nn.SmoothL1Loss()(net(x), y)
        loss.backward()
        norm = nn.utils.clip_grad_norm_([p for p in net.parameters() if p.trainable], 0.5)
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        rate.step()
        show("loss", loss, norm, optimizer.get_lr())


data = [(paddle.to_tensor(floats(5, 4)), paddle.to_tensor(floats(5, 1))) for _ in range(3)]
net, rate, optimizer = build()
average = copy.deepcopy(seeded(net))
with paddle.utils.unique_name.guard():
    train(net, rate, optimizer)
for (_, mean), value in zip(average.state_dict().items(), net.state_dict().values(), strict=True):
    paddle.assign(0.9 * mean.detach() + 0.1 * value.detach(), mean)
paddle.save({"model": net.state_dict(), "epoch": 3, "best": 0.5}, "run/last.pdparams")
paddle.save(optimizer.state_dict(), "run/last.pdopt")
show("state", *sorted(optimizer.state_dict()))

net, rate, optimizer = build()
checkpoint = paddle.load("run/last.pdparams")
show("loaded", *map(str, net.set_state_dict(checkpoint["model"])), checkpoint["epoch"])
optimizer.set_state_dict(paddle.load("run/last.pdopt"))
with paddle.utils.unique_name.guard():
    train(net, rate, optimizer)
weights = {k: v for k, v in average.state_dict().items() if not k.startswith("head")}
show("partial", *net.set_dict(weights)[0])
net.eval()
show(
    "pickled", pickle.loads(pickle.dumps(net.state_dict()["body.weight"].numpy())), net(data[0][0])
)
paddle.jit.save(net, "run/net", [paddle.static.InputSpec([None, 4])])
show("served", paddle.jit.load("run/net")(data[1][0]))
