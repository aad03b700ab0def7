"""Optimizers and schedules at work. It runs under real Paddle too, so it imports no sampan.

python trajectories.py FOLDER resumes from FOLDER/ours and writes FOLDER/theirs.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

OPTIMIZERS = [
    "SGD(0.1, weight_decay=L1Decay(0.1), parameters=groups)",
    "SGD(0.1, grad_clip=nn.ClipGradByNorm(0.1), weight_decay=0.1, parameters=listed)",
    "Momentum(0.1, 0.8, listed, True, weight_decay=0.1)",
    "Momentum(lr.StepDecay(0.1, 2), 0.8, groups, grad_clip=nn.ClipGradByGlobalNorm(0.3))",
    "Adam(0.1, 0.8, 0.9, 1e-3, listed, 0.1, nn.ClipGradByValue(0.2, -0.1), amsgrad=True)",
    "Adam(lr.LinearWarmup(lr.StepDecay(0.1, 2), 2, 0.0, 0.1), parameters=groups)",
    "AdamW(0.1, parameters=groups, weight_decay=0.3)",
    "AdamW(0.1, parameters=listed, weight_decay=0.3, apply_decay_param_fun=lambda n: '.w' in n)",
    "Adamax(0.1, 0.8, 0.9, 1e-2, listed, 0.1)",
    "Adagrad(0.1, 1e-2, listed, 0.1, initial_accumulator_value=0.5)",
    "Adadelta(0.7, 1e-2, 0.8, listed, 0.1)",
    "RMSProp(0.01, 0.8, 1e-2, 0.5, True, listed, 0.1)",
    "RMSProp(0.01, parameters=groups)",
    "Lamb(0.1, 0.2, 0.8, 0.9, 1e-2, listed, exclude_from_weight_decay_fn=lambda p: p.ndim == 1)",
    "Lamb(0.1, 0.0, parameters=listed, always_adapt=True)",
    "NAdam(0.1, 0.8, 0.9, 1e-2, 0.5, listed, 0.1)",
    "RAdam(0.1, 0.8, 0.99, 1e-2, listed, 0.1)",
    "ASGD(0.1, 2, listed, 0.1)",
    "Rprop(0.1, (0.06, 0.15), listed)",
]
SCHEDULES = [
    "NoamDecay(16, 4, 2.0)",
    "PiecewiseDecay([3, 6], [0.3, 0.2, 0.1])",
    "NaturalExpDecay(0.5, 0.1, last_epoch=3)",
    "InverseTimeDecay(0.5, 0.1)",
    "ExponentialDecay(0.5, 0.9)",
    "PolynomialDecay(0.5, 4, 0.01, 2.0, True)",
    "PolynomialDecay(0.5, 9, power=0.5)",
    "LinearWarmup(CosineAnnealingDecay(0.5, 6), 3, 0.0, 0.5)",
    "MultiStepDecay(0.5, [2, 7], 0.3)",
    "StepDecay(0.5, 3)",
    "LambdaDecay(0.5, lambda t: 0.9**t)",
    "MultiplicativeDecay(0.5, lambda t: t / (t + 1))",
    "CosineAnnealingDecay(0.5, 5, 0.1)",
    "CosineAnnealingWarmRestarts(0.5, 2, 2, 0.1)",
    "CosineAnnealingWarmRestarts(0.5, 3)",
    "LinearLR(0.5, 7, 0.2, 0.9)",
    "OneCycleLR(0.5, 20)",
    "OneCycleLR(0.5, 21, 10.0, 0.001, 0.25, 'linear', True)",
    "CyclicLR(0.1, 0.5, 3, 2, 'triangular2')",
    "CyclicLR(0.1, 0.5, 3, mode='exp_range', exp_gamma=0.9)",
    "CyclicLR(0.1, 0.5, 2, 3, scale_fn=lambda x: 1 / x)",
    "CyclicLR(0.1, 0.5, 2, scale_fn=lambda x: 1 / (x + 1), scale_mode='iterations')",
    "ReduceOnPlateau(0.5, patience=1, cooldown=2, factor=0.5, min_lr=0.1)",
    "ReduceOnPlateau(0.5, 'max', patience=0, threshold=0.3, threshold_mode='abs')",
]


def rates(paddle, source):
    schedule, seen = eval(source, dict(vars(paddle.optimizer.lr))), []
    for step in range(20):
        seen.append(schedule())
        schedule.step(*[float(2 + np.sin(step))] * source.startswith("Reduce"))
    return seen


def trained(paddle, source, save_as=None, resume_from=None):
    """The weights after three steps, from the start or from a checkpoint."""
    nn, generator = paddle.nn, np.random.default_rng(0)
    with paddle.utils.unique_name.guard():
        own = paddle.ParamAttr(learning_rate=0.5, regularizer=paddle.regularizer.L2Decay(0.2))
        first = nn.Linear(3, 4, None if "groups" in source else own)
        network = nn.Sequential(first, nn.Linear(4, 2, paddle.ParamAttr(need_clip=False)))
        listed = network.parameters()
        for parameter in listed:
            parameter.set_value(generator.normal(size=parameter.shape).astype("float32"))
        groups = [
            {"params": listed[:2]},
            {"params": listed[2:], "learning_rate": 0.3, "weight_decay": 0.05},
        ]
        names = {"nn": nn, "lr": paddle.optimizer.lr, "listed": listed, "groups": groups}
        optimizer = eval(source, vars(paddle.optimizer) | vars(paddle.regularizer) | names)
        if resume_from:
            network.set_state_dict(paddle.load(f"{resume_from}.pdparams"))
            optimizer.set_state_dict(paddle.load(f"{resume_from}.pdopt"))
        for _ in range(3):
            x = paddle.to_tensor(generator.normal(size=(5, 3)).astype("float32"))
            network(x).tanh().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
            if "lr." in source:
                optimizer._learning_rate.step()
    if save_as:
        paddle.save(network.state_dict(), f"{save_as}.pdparams")
        paddle.save(optimizer.state_dict(), f"{save_as}.pdopt")
    return np.concatenate([x.numpy().ravel() for x in listed])


if __name__ == "__main__":
    import paddle

    folder = Path(sys.argv[1])
    results = {source: rates(paddle, source) for source in SCHEDULES}
    for number, source in enumerate(OPTIMIZERS):
        ours, theirs = (str(folder / f"{who}{number}") for who in ("ours", "theirs"))
        results[source] = {
            "start": trained(paddle, source, save_as=theirs),
            "from theirs": trained(paddle, source, resume_from=theirs),
            "from ours": trained(paddle, source, resume_from=ours),
        }
    (folder / "results").write_bytes(pickle.dumps(results))
