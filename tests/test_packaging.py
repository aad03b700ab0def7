"""Both jobs run from an installed copy, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from examples import pair_log

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def test_import_loads_no_compiler_and_neither_jobs_libraries():
    script = "import sys, sampan; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script).split())
    assert not loaded & {
        "llvmlite",
        "ml_dtypes",
        "numba",
        "pyarrow",
        "tokenizers",
        "huggingface_hub",
        "torch",
    }


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_copy_runs_both_jobs(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
        assert {"sampan/py.typed", "sampan/core/methods.pyi"} <= set(
            zipfile.ZipFile(package).namelist()
        )
    else:
        package = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", "--quiet", package)

    def sampan(line):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return run(tmp_path / "env/bin/sampan", *line.split(), cwd=tmp_path, env=environment)

    pair_log.write(tmp_path, rows=20_000)
    sampan("train train.csv --label click --valid valid.csv --out model")
    sampan("predict model test.csv --out scores.txt")
    assert np.loadtxt(tmp_path / "scores.txt").shape == (2000,)

    (tmp_path / "texts.txt").write_text("a small boat\na little ship\nquarterly tax returns\n")
    sampan("embed sentence-transformers/all-MiniLM-L6-v2 texts.txt --out vectors.npy")
    boat, ship, tax = np.load(tmp_path / "vectors.npy")
    assert boat @ ship > 0.5 > boat @ tax
