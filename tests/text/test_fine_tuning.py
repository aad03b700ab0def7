"""An encoder is a layer: it trains as in PyTorch, and what it learnt is saved."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch

import sampan
from examples import intents
from sampan.core.errors import DataError, ModelError
from sampan.nn import functional
from sampan.text import Encoder
from tests.text.checkpoints import (
    MINILM,
    TEXTS,
    require_download,
    save_model,
    torch_task_model,
)

NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
TARGETS = np.arange(len(TEXTS)) % 3


def torch_logits(model, inputs):
    return model(**{name: torch.tensor(x.numpy()) for name, x in inputs.items()}).logits


@pytest.mark.parametrize("captured", [False, True])
def test_five_steps_match_pytorch_and_the_result_loads_in_both(tmp_path, captured):
    options = NO_DROPOUT | {"use_task_id": True, "num_labels": 3}
    folder = save_model(tmp_path / "before", "ErnieForSequenceClassification", **options)
    encoder, oracle = Encoder.from_pretrained(folder), torch_task_model(folder).train()
    inputs, before = encoder.tokenize(TEXTS, TEXTS[::-1]), encoder.predict(TEXTS)
    # The keys' bias has no gradient but rounding, which a tiny epsilon would make into steps.
    ours = sampan.optimizer.AdamW(1e-3, epsilon=1e-5, parameters=encoder.parameters())
    theirs = torch.optim.AdamW(oracle.parameters(), 1e-3, eps=1e-5)

    def step(targets, **inputs):
        loss = functional.cross_entropy(encoder(**inputs), targets)
        loss.backward()
        ours.step()
        ours.clear_grad()
        return loss

    encoder.train()
    step = sampan.jit.to_static(step, full_graph=True) if captured else step
    for _ in range(5):
        want = torch.nn.functional.cross_entropy(
            torch_logits(oracle, inputs), torch.tensor(TARGETS)
        )
        want.backward()
        theirs.step()
        theirs.zero_grad()
        assert step(sampan.to_tensor(TARGETS), **inputs).item() == pytest.approx(want.item(), 1e-4)

    encoder.save_pretrained(tmp_path / "after")
    after = Encoder.from_pretrained(tmp_path / "after").predict(TEXTS)
    assert before != after == encoder.predict(TEXTS)
    got = torch_logits(torch_task_model(tmp_path / "after"), inputs)
    torch.testing.assert_close(got, torch_logits(oracle, inputs), atol=1e-4, rtol=0)

    sampan.save(encoder.state_dict(), tmp_path / "state.pdparams")
    (other := Encoder.from_pretrained(folder)).predict(TEXTS)
    other.set_state_dict(sampan.load(tmp_path / "state.pdparams"))
    assert other.predict(TEXTS) == after


@pytest.mark.parametrize(
    ("family", "task", "labels"),
    [
        ("Bert", "multi-label", ["甲", "乙"]),
        ("DistilBert", "classify", ["no", "yes"]),
        ("Roberta", "rerank", None),
        ("MPNet", "tag", ["O", "B-X", "I-X"]),
    ],
)
def test_a_new_head_is_saved_as_transformers_has_it(tmp_path, family, task, labels):
    folder = save_model(tmp_path / "bare", f"{family}Model", max_position_embeddings=60)
    encoder = Encoder.from_pretrained(folder).add_head(task, labels)
    encoder.save_pretrained(tmp_path / "saved")
    loaded, inputs = Encoder.from_pretrained(tmp_path / "saved"), encoder.tokenize(TEXTS[:1])
    assert (loaded.task, loaded.labels, loaded.unused_weights) == (task, encoder.labels, [])
    np.testing.assert_array_equal(loaded(**inputs), encoder(**inputs))
    del inputs["token_type_ids"]
    want = torch_logits(torch_task_model(tmp_path / "saved"), inputs).detach()
    np.testing.assert_allclose(encoder(**inputs), want, atol=1e-5)


def test_dropout_is_on_in_training_but_never_in_predictions(tiny):
    encoder = Encoder.from_pretrained(tiny).add_head("classify", ["no", "yes"])
    inputs, before = encoder.tokenize(TEXTS), encoder.predict(TEXTS)
    encoder.train()
    assert not np.allclose(encoder(**inputs), encoder(**inputs))
    assert encoder.predict(TEXTS) == before and encoder.training


def test_bad_labels_and_another_models_folder_are_refused(tiny, tmp_path):
    encoder = Encoder.from_pretrained(tiny)
    for labels, message in ((None, "Give a list"), (["a", "a"], "twice"), (["a"], "1 outputs")):
        with pytest.raises(DataError, match=message):
            encoder.add_head("classify", labels)
    (tmp_path / "modules.json").write_text("[]")
    with pytest.raises(ModelError, match="Save to a new folder"):
        encoder.save_pretrained(tmp_path)


@pytest.mark.slow
def test_the_example_learns_intents(real_data, tmp_path):
    with (real_data / "text/banking77_test.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with (path := Path(tmp_path, "intents.csv")).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows[:400]])
    assert intents.main(path, tmp_path / "model", require_download(MINILM)) > 0.8
    assert len(Encoder.from_pretrained(tmp_path / "model").labels) == 10
