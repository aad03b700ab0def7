import paddle
from common import floats, rng, seeded, show
from paddle import nn

generator = nn.Sequential(
    *(nn.Conv2DTranspose(6, 8, 4, 1, 0, bias_attr=False), nn.BatchNorm2D(8), nn.ReLU()),
    *(nn.Upsample(scale_factor=2), nn.Pad2D(1, "reflect"), nn.Conv2D(8, 2, 3), nn.Tanh()),
)
critic = nn.Sequential(
    *(nn.Conv2D(2, 4, 4, 2, 1), nn.InstanceNorm2D(4), nn.LeakyReLU(0.2)),
    *(nn.Conv2D(4, 8, 4), nn.Tanh(), nn.Conv2D(8, 1, 1)),
)


@paddle.no_grad()
def shrink(layer):
    if isinstance(layer, nn.Conv2D | nn.Conv2DTranspose):
        layer.weight.set_value(layer.weight * 0.5)
    elif type(layer).__name__.find("BatchNorm") != -1:
        nn.initializer.Constant(1.0)(layer.weight)


optimizers = [
    paddle.optimizer.Adam(1e-3, 0.5, 0.9, 1e-4, parameters=seeded(net).apply(shrink).parameters())
    for net in (generator, critic)
]
for _ in range(3):
    real, noise = paddle.to_tensor(floats(4, 2, 8, 8)), paddle.to_tensor(floats(4, 6, 1, 1))
    fake = generator(noise)
    share = paddle.to_tensor(rng.random((4, 1, 1, 1)), "float32").expand_as(real)
    mixed = (share * real + (1 - share) * fake).detach()
    mixed.stop_gradient = False
    scores = critic(mixed)
    [slope] = paddle.grad(scores, mixed, paddle.ones_like(scores), True, create_graph=True)
    penalty = ((slope.reshape([4, -1]).square().sum(1).sqrt() - 1) ** 2).mean()
    loss = critic(fake.detach()).mean() - critic(real).mean() + 10 * penalty
    optimizers[1].clear_grad()
    loss.backward()
    optimizers[1].step()
    for parameter in critic.parameters():
        parameter.trainable = False
    fooled = nn.BCEWithLogitsLoss()(critic(fake), paddle.ones([4, 1, 1, 1]))
    optimizers[0].clear_grad()
    fooled.backward()
    optimizers[0].step()
    for parameter in critic.parameters():
        parameter.trainable = True
    show("losses", loss, penalty, fooled)
