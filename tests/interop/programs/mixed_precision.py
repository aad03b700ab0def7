"""Paddle's CPU build leaves `auto_cast` off, so this compares 16-bit training with float32's."""

import paddle
from common import floats, ids, seeded, show
from paddle import nn

for level, dtype in [("O1", "float16"), ("O2", "float16"), ("O1", "bfloat16"), ("O2", "bfloat16")]:
    model = nn.Sequential(
        *(nn.Conv1D(3, 4, 3, bias_attr=False), nn.BatchNorm1D(4), nn.ReLU(), nn.Linear(6, 8)),
        *(nn.TransformerEncoderLayer(8, 2, 16, 0.0), nn.Flatten(), nn.Linear(32, 3)),
    )
    optimizer = paddle.optimizer.Momentum(
        0.05, parameters=seeded(model).parameters(), grad_clip=nn.ClipGradByNorm(1.0)
    )
    if level == "O2" and paddle.__name__ == "sampan":  # Paddle lacks the kernels.
        model, optimizer = paddle.amp.decorate(model, optimizer, level, dtype, save_dtype="float32")
    scaler = paddle.amp.GradScaler(init_loss_scaling=1024, incr_every_n_steps=2)
    for step in range(4):
        x, label = paddle.to_tensor(floats(8, 3, 8)), paddle.to_tensor(ids(3, 8))
        with paddle.amp.auto_cast(custom_black_list={"reduce_sum"}, level=level, dtype=dtype):
            loss = nn.functional.cross_entropy(model(x), label)
        scaled = scaler.scale(loss)
        scaled.backward()
        if step % 2:
            scaler.minimize(optimizer, scaled)
        else:
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        optimizer.clear_grad()
        show(level, float(loss))
    scaler.load_state_dict(scaler.state_dict())
    show("saved", *{str(x.dtype) for x in model.state_dict().values()})
