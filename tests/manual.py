"""Runs one page's examples in order, in a folder that has the files they name.

    python -m tests.manual PAGE FOLDER

A page's Python blocks share their names. A block after `<!-- not run: WHY -->` is left out.
"""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import pandas as pd

import sampan
from benchmarks.servers import HOST, SERVE, started
from examples import pair_log
from tests.ranking.job import feed

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ADDRESS = "localhost:8000"
# What `save_inference_model` is shown on.
EARLIER = {"serving.md": "paddlebox.md"}


def blocks(page):
    found = BLOCK.findall(page.read_text())
    return [(kind, code) for unrun, kind, code in found if not unrun and kind in ("python", "sh")]


def furnish(folder):
    with chdir(folder):
        Path("examples").symlink_to(ROOT / "examples")
        _logs()
        _texts()
        _paddle_files()


def _logs():
    def log(seed):
        frame = pd.DataFrame(feed.rows(seed), columns=["click", "user", "ad", "country"])
        return frame.assign(request_id=frame.index)

    names = ["clicks.csv", "tomorrow.csv.gz", "requests.csv", "day4.csv", "day5.csv"]
    for seed, name in enumerate([*names, *(f"day{n}.csv.gz" for n in range(1, 5))]):
        log(seed).to_csv(name, index=False)
    for folder in ("logs/20240131/0", "logs/20240131/1", "requests", "day1"):
        Path(folder).mkdir(parents=True)
    for n in range(2):
        log(n).to_csv(f"logs/20240131/{n}/part-0.csv", index=False)
    Path("job.toml").write_text('logs = "logs"\nout = "job"\n')
    lists = log(0).assign(history="3|4", item_id=3)
    Path("logs/day1.csv.zst").write_bytes(_zstd(lists.to_csv(index=False).encode()))
    lists.to_parquet("requests-1.parquet")
    lists.to_csv("requests/1.csv.gz", index=False)
    for name in ("model", "east", "west"):
        feed.run("train", "clicks.csv", "--out", name)
    pair_log.write(Path(), rows=5000)
    slots = b"1 0 1 4021 2 77 78\n1 1 1 4022 2 77 79\n" * 200
    Path("log.txt").write_bytes(slots)
    for n in range(2):
        Path(f"day1/part-{n}.gz").write_bytes(gzip.compress(slots))


def _zstd(data):
    import pyarrow as pa

    return pa.compress(data, "zstd", asbytes=True)


def _texts():
    from tests.text.checkpoints import save_model
    from tests.text.test_exports import export

    texts = ["Where is my card?", "Ada Lovelace lived in London."]
    for name in ("texts.txt", "questions.txt", "news.txt"):
        Path(name).write_text("\n".join(texts))
    for name in ("questions.csv", "reviews.csv"):
        pd.DataFrame({"text": texts}).to_csv(name, index=False)
    pd.DataFrame({"query": texts, "passage": texts[::-1]}).to_csv(
        "pairs.tsv", sep="\t", index=False
    )
    Path("label.txt").write_text("bad\ngood\n")
    export(
        save_model(Path("checkpoint"), "BertForSequenceClassification"), Path("export/m"), "logits"
    )


def _paddle_files():
    spec = sampan.static.InputSpec([None, 3, None, None], "float32", "x")
    sampan.jit.save(sampan.nn.Conv2D(3, 1, 3), "det/inference", [spec])
    with tarfile.open("ch_PP-OCRv3_det_infer.tar", "w") as archive:
        archive.add("det")
    np.savez("feed.npz", x=np.zeros((1, 3, 8, 8), np.float32))
    Path("train.py").write_text("import paddle\nassert paddle.ones([2]).sum() == 2\n")


class Reader:
    """Someone who types a page in. Its latest server stands for the one on the manual's port."""

    def __init__(self, servers):
        self._servers, self._address, self._names = servers, None, {"__name__": "__main__"}

    def python(self, code):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        exec(self._addressed(code), self._names)

    def sh(self, code):
        for line in filter(str.strip, code.replace("\\\n", " ").splitlines()):
            words = shlex.split(line, comments=True)
            if "train" in words and "--out model" in line:
                shutil.rmtree("model")  # Each example stands alone.
            match words:
                case ["pip", "install", *_]:
                    pass
                case ["sampan", "serve", model, *flags]:
                    self._servers.close()
                    server = self._servers.enter_context(
                        started(*SERVE, model, *flags, "--port", 0)
                    )
                    self._address = f"{HOST}:{server.port}"
                case ["sampan", *arguments]:
                    feed.run(*arguments)
                case ["curl", *arguments]:
                    command = "curl", "--fail-with-body", "--silent", "--noproxy", HOST
                    json.loads(
                        subprocess.check_output([*command, *map(self._addressed, arguments)])
                    )
                case ["python", "examples/serve_export.py", *_]:
                    pass  # It needs real Paddle, with which `make test-interop` runs it.
                case _:
                    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
                    subprocess.run(words, check=True, env=os.environ | {"PATH": path})

    def _addressed(self, text):
        assert self._address or ADDRESS not in text
        return text.replace(ADDRESS, self._address or "")


def main(page, folder):
    earlier = blocks(page.with_name(EARLIER[page.name]))[:1] if page.name in EARLIER else []
    with chdir(folder), ExitStack() as servers:
        reader = Reader(servers)
        for kind, code in earlier + blocks(page):
            print(code, flush=True)
            getattr(reader, kind)(code)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
