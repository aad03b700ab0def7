"""Encoders that real Paddle exported, and that PaddleNLP saved."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from benchmarks import paddle_bert
from sampan.text import Encoder
from sampan.text.files import locate
from tests.text.checkpoints import MINILM, TEXTS, relative_error, require_download, token_ids
from tests.text.plans import assert_fused, computes_one_token_last, is_packed
from tests.text.test_exports import run
from tests.text.test_families import CHINESE
from tests.text.test_pretrained import real_texts

pytestmark = pytest.mark.interop


@pytest.mark.parametrize("release", ["paddle_2", "paddle_3"])
def test_exported_minilm_gets_the_built_in_plan(request, release, tmp_path):
    files = locate(require_download(MINILM))
    np.savez(tmp_path / "weights.npz", **load_file(files.require("model.safetensors")))
    arguments = files.require("config.json"), tmp_path / "weights.npz", tmp_path / "m", "hidden"
    subprocess.run([request.getfixturevalue(release), paddle_bert.__file__, *arguments], check=True)
    built_in = Encoder.from_pretrained(MINILM, normalize=False)
    ids, mask, segments = (x.numpy() for x in built_in.tokenize(TEXTS).values())
    for removes_padding in (False, True):
        [got], plan = run(tmp_path / "m", (ids, segments), removes_padding)
        assert_fused(plan, layers=6)
        assert is_packed(plan) == removes_padding
        got = got if removes_padding else got * (mask == 1)[..., None]
        assert relative_error(got, built_in.hidden_states(ids, mask)) < 1e-4
    exported = Encoder.from_pretrained(tmp_path / "m", tokenizer=MINILM)
    assert relative_error(exported.embed(TEXTS), built_in.embed(TEXTS)) < 1e-4


def test_paddlenlps_own_folder_and_export_give_its_ids_and_scores(paddlenlp, real_data, tmp_path):
    lines = locate(require_download(CHINESE)).require("vocab.txt").read_text("utf-8").split("\n")
    lines.insert(5000, "$")  # ERNIE 3.0's vocabulary has this line twice.
    (tmp_path / "vocab.txt").write_text("\n".join(lines), "utf-8")
    texts = real_texts(real_data / "text/xquad.zh.json.gz")
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    subprocess.run(
        [paddlenlp, Path(__file__).with_name("paddlenlp_ernie.py"), tmp_path], check=True
    )

    saved, batch = tmp_path / "saved", np.load(tmp_path / "batch.npz")
    for source in (saved, tmp_path / "export"):
        encoder = Encoder.from_pretrained(source, tokenizer=saved, max_length=2048)
        assert token_ids(encoder, texts) == json.loads((tmp_path / "ids.json").read_text())
        got = [list(x["scores"].values()) for x in encoder.predict(texts[-8:], texts[:8])]
        np.testing.assert_allclose(got, batch["scores"], atol=1e-5)
        assert encoder.unused_weights == []
    _, plan = run(tmp_path / "export", (batch["input_ids"], batch["token_type_ids"]))
    assert_fused(plan, layers=2)
    assert is_packed(plan) and computes_one_token_last(plan)
