"""Write a click log whose clicks depend on pairs of features: python examples/pair_log.py OUT_DIR

Users have tastes in items, and sites suit some ads better than others. A linear model can learn
only the small effect that each value has alone, so the log shows what a deeper model adds.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

VOCABULARIES = {"user": 500, "item": 300, "site": 40, "ad": 60, "device": 5}
PAIRS = [("user", "item"), ("site", "ad")]
RANK = 4


def generate(rows: int, seed: int = 0) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The log's columns, and each row's true probability of a click."""
    random = np.random.default_rng(seed)
    values = {name: random.integers(size, size=rows) for name, size in VOCABULARIES.items()}
    logit = np.full(rows, -1.2)
    for name, size in VOCABULARIES.items():
        logit += random.normal(0, 0.2, size)[values[name]]
    for pair in PAIRS:
        left, right = (random.normal(size=(VOCABULARIES[n], RANK))[values[n]] for n in pair)
        logit += (left * right).sum(axis=1) / np.sqrt(RANK)
    probability = 1 / (1 + np.exp(-logit))
    columns = {name: np.char.add(name[0], ids.astype(str)) for name, ids in values.items()}
    return {"click": random.binomial(1, probability), **columns}, probability


def write(folder: Path, rows: int = 200_000, seed: int = 0) -> np.ndarray:
    """Write train.csv, valid.csv and test.csv. Returns the test rows' true probabilities."""
    columns, probability = generate(rows, seed)
    tenth = rows // 10
    parts = {
        "train": slice(2 * tenth, rows),
        "valid": slice(tenth, 2 * tenth),
        "test": slice(tenth),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            writer.writerows(
                zip(*(cells[part].tolist() for cells in columns.values()), strict=True)
            )
    return probability[parts["test"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    write(**vars(parser.parse_args()))
