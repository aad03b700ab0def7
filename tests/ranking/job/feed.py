"""A small feed of logs with a known truth, and the ways to run a job over it."""

import json

import numpy as np
from typer.testing import CliRunner

from sampan.cli.main import app

USERS, ADS = np.random.default_rng(0).normal(0, 1.2, (2, 30))
DAYS = "20240130", "20240131", "20240201"
VARYING = "seconds", "table_bytes"
SMALL = 'hidden = [8]\nembed_dim = 4\nembed_threshold = 1\nbatch_size = 64\nids = "user,ad,query"\n'


def rows(seed, count=400, queries=0):
    """Click, user, ad and query. Queries come and go, from `queries` on."""
    draw = np.random.default_rng(seed)
    user, ad = draw.integers(30, size=(2, count))
    click = draw.random(count) < 1 / (1 + np.exp(1 - USERS[user] - ADS[ad]))
    return np.column_stack([click, user, ad, queries + draw.zipf(1.5, count) % 100])


def write(path, table, header="click,user,ad,query"):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, table, "%.10g", ",", header=header, comments="")
    return path


def deliver(root, name, table=None):
    day, folder = name.split("/")
    own = rows([int(day), int(folder)], queries=50 * int(day[-2:])) if table is None else table
    write(root / name / "part-0.csv", own)
    (root / name / "_SUCCESS").touch()


def deliver_days(root, days=DAYS[:2], folders=3):
    for day in days:
        for folder in range(folders):
            deliver(root, f"{day}/{folder}")


def config(folder, text="", out="model"):
    path = folder / f"{out}.toml"
    path.write_text(f'logs = "logs"\nout = "{out}"\n{SMALL}{text}')
    return path


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    if result.exception:
        raise result.exception
    return result


def train(path, *flags):
    return run("train", "--config", path, *flags).stderr


def scores(model, file, *flags):
    run("predict", model, file, "--out", out := file.with_suffix(".scores"), *flags)
    return np.loadtxt(out, ndmin=1)


def contents(model):
    """Without the history, whose times differ from run to run."""
    files = (x for x in model.rglob("*") if x.is_file() and x.name != "metrics.jsonl")
    return {str(x.relative_to(model)): x.read_bytes() for x in files}


def history(model):
    """Without those times, and the bytes of a table, which depend on how it was loaded."""
    lines = map(json.loads, (model / "metrics.jsonl").read_text().splitlines())
    return [{name: x for name, x in line.items() if name not in VARYING} for line in lines]


def manifest(model):
    return json.loads((model / "manifest.json").read_text())


def checkpoints(model):
    return [each["name"] for each in manifest(model)["checkpoints"]]


def exports(model):
    path = model / "serving/exports.json"
    return json.loads(path.read_text())["exports"] if path.exists() else []


def published(model):
    return [f"{each['kind']} {each['name']}" for each in exports(model)]
