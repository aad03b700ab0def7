"""Hooks, a custom gradient, adversarial inputs and second derivatives."""

import numpy as np
import paddle
from common import floats, seeded, show
from paddle import nn
from paddle.autograd import PyLayer


class Reverse(PyLayer):
    @staticmethod
    def forward(ctx, x, y, scale=1.0):
        ctx.scale = scale
        ctx.save_for_backward(y)
        return x * y, x.sign()

    @staticmethod
    def backward(ctx, first, second):
        (y,) = ctx.saved_tensor()
        return -ctx.scale * first * y + second, None


net = seeded(nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)))
seen = {}


def keep(layer, inputs, output):
    output.register_hook(lambda grad: seen.update(grad=grad))
    seen["output"] = output


hook = net[1].register_forward_post_hook(keep)
x = paddle.to_tensor(floats(3, 2), stop_gradient=False)
net(sum(Reverse.apply(x, paddle.full_like(x, 2), scale=0.5))).sum().backward()
hook.remove()
show("attribution", (seen["grad"] * seen["output"]).mean(0), x.grad, x.gradient())
with paddle.no_grad():
    x.add_(0.1 * paddle.sign(x.grad)).clip_(-1, 1)
x.clear_grad()
show("attacked", x, x.is_leaf, x.stop_gradient)

[slope] = paddle.grad(net(x), x, create_graph=True)
curvature = paddle.grad(slope[:, 0], x, create_graph=True)[0][:, 0]
net.clear_gradients()
(curvature + slope[:, 1]).pow(2).mean().backward()
show("residual", curvature, net[0].weight.grad)
show("jacobian", paddle.autograd.jacobian(net(x), x, batch_axis=0)[:])
point = paddle.to_tensor([0.5, -1.0], stop_gradient=False)
show("hessian", paddle.autograd.hessian(net(point).sum(), point)[:])
show("exchanged", np.from_dlpack(x.detach()), paddle.from_dlpack(np.ones(2)), np.asarray(point))
