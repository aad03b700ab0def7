"""Draws the encoders' table of docs/performance.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(
    r"^\| ([^|]+) \| (float32|bfloat16|int8) \| (\w+) \|.*?\b(\d\.\d\d)x", re.MULTILINE
)


def main() -> None:
    section = (DOCS / "performance.md").read_text().split("\n## Encoders\n")[1].split("\n#")[0]
    found = {
        (f"{model}, {kind}", batch): float(x) for model, kind, batch, x in ROW.findall(section)
    }
    models, batches = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sampan"})
    figure, axes = plt.subplots(figsize=(8, 6), layout="constrained")
    for place, batch in enumerate(batches):
        ratios = np.array([found.get((model, batch), np.nan) for model in models])
        rows = np.arange(len(models)) + (place - (len(batches) - 1) / 2) / (len(batches) + 1)
        bars = axes.barh(rows, ratios, 1 / (len(batches) + 1), label=batch)
        axes.bar_label(bars, fmt="%.2f", fontsize=7, padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.set_xlabel("Speed over the fastest other engine at that precision, on two threads")
    axes.legend(title="Batch x length")
    figure.savefig(DOCS / "encoders.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
