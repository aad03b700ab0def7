"""Encoders that Paddle exported, in the predictor and with a tokeniser."""

import json
import shutil

import numpy as np
import pytest
import torch

import sampan
from benchmarks import paddle_bert
from sampan.core.errors import ModelError, UnsupportedError
from sampan.inference import Config, create_predictor
from sampan.text import Encoder
from tests.text import fluid_ernie
from tests.text.checkpoints import (
    TEXTS,
    edit_weights,
    padded_inputs,
    read_model,
    relative_error,
    save_model,
    torch_task_model,
)
from tests.text.plans import assert_fused, computes_one_token_last, is_packed, predictor_plan

IDS, MASK, SEGMENTS = padded_inputs()
HEADS = {
    "logits": ("BertForSequenceClassification", 4),
    "tags": ("BertForTokenClassification", 5),
    "ends": ("BertForQuestionAnswering", 2),
}


def without_padding_row(weights):
    """Paddle's embedding gives zeros for the padding's id."""
    weights["bert.embeddings.word_embeddings.weight"][0] = 0
    return weights


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {}
    for name, (architecture, count) in HEADS.items():
        folders[name] = save_model(tmp_path_factory.mktemp(name), architecture, num_labels=count)
        edit_weights(folders[name], without_padding_row)
    return folders


@pytest.fixture
def tokenizer(models, tmp_path):
    """A folder that says nothing of the model."""
    ignored = shutil.ignore_patterns("config.json", "model.*")
    return shutil.copytree(models["logits"], tmp_path / "tokenizer", ignore=ignored)


def export(folder, prefix, *outputs):
    paddle_bert.export(sampan, paddle_bert.build(sampan, *read_model(folder), outputs), prefix)
    return prefix


def run(path, arrays, removes_padding=False):
    config = Config(str(path))
    config.enable_padding_removal(removes_padding)
    predictor = create_predictor(config)
    results = predictor.run(list(map(sampan.to_tensor, arrays)))
    return [x.numpy() for x in results], predictor_plan(predictor)


def by_pytorch(folder, mask, ids=IDS):
    """Every row of the hidden states, and the logits. A mask of four axes is added to scores."""
    with torch.inference_mode():
        arrays = map(torch.as_tensor, (ids, mask, SEGMENTS))
        output = torch_task_model(folder)(*arrays, output_hidden_states=True)
    return output.hidden_states[-1].numpy(), output.logits.numpy()


@pytest.mark.parametrize("kind", ["pdmodel", "pir"])
def test_real_paddles_ernie_is_fused_and_loses_its_padding_on_request(conformance, kind):
    path, ids = conformance / "models/ernie" / kind, np.minimum(IDS, 20)
    whole, plan = run(path, (ids, SEGMENTS))
    assert_fused(plan, layers=2)
    assert not is_packed(plan)
    (hidden, *others), plan = run(path, (ids, SEGMENTS), removes_padding=True)
    assert_fused(plan, layers=2)
    assert is_packed(plan) and not hidden[MASK == 0].any()
    for got, want in zip((hidden, *others), (whole[0] * MASK[..., None], *whole[1:]), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_classifier_computes_real_tokens_and_at_last_only_the_first(models, tmp_path):
    path = export(models["logits"], tmp_path / "m", "logits")
    [got], plan = run(path, (IDS, SEGMENTS))
    np.testing.assert_allclose(got, by_pytorch(models["logits"], MASK)[1], atol=2e-5)
    assert_fused(plan, layers=2)
    assert is_packed(plan) and computes_one_token_last(plan)
    # No id or segment of the padding is looked up, so one outside its table raises nothing.
    np.testing.assert_array_equal(run(path, (IDS, np.where(MASK, SEGMENTS, 9)))[0][0], got)


@pytest.mark.parametrize("output", ["tags", "ends"])
def test_scores_for_each_token_are_zero_in_removed_padding(models, tmp_path, output):
    path = export(models[output], tmp_path / "m", output)
    (whole, _), (got, plan) = (run(path, (IDS, SEGMENTS), removes) for removes in (False, True))
    assert is_packed(plan)
    for packed, padded in zip(got, whole, strict=True):
        assert padded[MASK == 0].all()
        np.testing.assert_allclose(packed, (padded.T * MASK.T).T, atol=1e-5)


MASKS = {
    "right": MASK,
    "first token masked": MASK[:, ::-1],
    "all masked": MASK * [[1], [0], [1], [1]],
    "fractions": MASK * np.linspace(1, 0.9995, MASK.shape[1]),
}


@pytest.mark.parametrize("outputs", [["logits"], ["hidden", "logits"]], ids="+".join)
def test_the_first_spelling_of_ernie_is_fused_and_right_for_any_mask(models, tmp_path, outputs):
    path = fluid_ernie.write(tmp_path / "m", *read_model(models["logits"]), outputs)
    for name, mask in MASKS.items():
        results, plan = run(path, fluid_ernie.feed(IDS, mask, SEGMENTS))
        mask = mask.astype(np.float32)
        square = (mask[:, None, :, None] * mask[:, None, None, :] - 1) * 10000
        want = dict(zip(["hidden", "logits"], by_pytorch(models["logits"], square), strict=True))
        for output, got in zip(outputs, results, strict=True):
            # Beside -10000, a score keeps three decimal places.
            is_exact = name == "right" and output == "logits"
            np.testing.assert_allclose(got, want[output], atol=2e-5 if is_exact else 1e-2)
    assert_fused(plan, layers=2)
    assert is_packed(plan) == (outputs == ["logits"])
    assert not is_packed(plan) or computes_one_token_last(plan)


def test_a_quantised_export_runs_on_the_values_that_it_rounds_to(models, tmp_path):
    folder, step = models["logits"], 4 / 127
    path = fluid_ernie.write(tmp_path / "m", *read_model(folder), ["logits"], input_range=4)
    [got], plan = run(path, fluid_ernie.feed(IDS, MASK, SEGMENTS))
    oracle = torch_task_model(folder).requires_grad_(False)
    for layer in oracle.modules():
        if isinstance(layer, torch.nn.Linear):
            steps = layer.weight.abs().amax(1, keepdim=True) / 127
            layer.weight.copy_((layer.weight / steps).round() * steps)
            layer.register_forward_pre_hook(
                lambda _, x: torch.fake_quantize_per_tensor_affine(*x, step, 0, -128, 127)
            )
    want = oracle(*map(torch.as_tensor, (IDS, MASK, SEGMENTS))).logits
    # Rounding noise may carry a value over a step, but not in most rows.
    assert np.median(abs(got - want.numpy())) < 1e-5
    assert np.median(abs(got - by_pytorch(folder, MASK)[1])) > 1e-3
    assert is_packed(plan) and plan.op_names().count("attention") == 2


def assert_same_results(got, want):
    def rounded(results):
        return json.loads(
            json.dumps(results), parse_float=lambda x: pytest.approx(float(x), abs=1e-4)
        )

    assert got == rounded(want)


@pytest.mark.parametrize(
    ("head", "outputs", "task"),
    [
        ("logits", ["hidden", "pooled", "logits"], "classify"),
        ("logits", ["logits"], "multi-label"),
        ("logits", ["probabilities"], None),
        ("tags", ["tags"], None),
        ("ends", ["ends"], None),
    ],
)
def test_an_export_predicts_as_its_checkpoint_does(
    models, tokenizer, tmp_path, head, outputs, task
):
    path = export(models[head], tmp_path / "m", *outputs)
    encoder = Encoder.from_pretrained(path, tokenizer=tokenizer, task=task)
    pairs = None if head == "tags" else TEXTS[::-1]
    want = Encoder.from_pretrained(models[head], task=task).predict(TEXTS, pairs)
    assert_same_results(encoder.predict(TEXTS, pairs), want)
    with sampan.no_grad():
        ids, mask, segments = encoder.tokenize(TEXTS).values()
        assert is_packed(encoder._logits.plan(ids, mask.astype("bool"), segments))


@pytest.mark.parametrize("length", [-1, 24])
def test_numbered_inputs_are_known_by_their_tables(models, tokenizer, tmp_path, length):
    folder = models["logits"]
    path = fluid_ernie.write(tmp_path / "m", *read_model(folder), ["hidden", "logits"], length)
    encoder = Encoder.from_pretrained(path, tokenizer=tokenizer, task="classify")
    checkpoint = Encoder.from_pretrained(folder, max_length=None if length < 0 else length)
    assert_same_results(encoder.predict(TEXTS, TEXTS), checkpoint.predict(TEXTS, TEXTS))
    assert relative_error(encoder.embed(TEXTS), checkpoint.embed(TEXTS)) < 1e-5


def test_an_export_that_masks_nothing_is_never_padded(tokenizer, tmp_path):
    class Unmasked(sampan.nn.Layer):
        def __init__(self):
            super().__init__()
            self.words = sampan.nn.Embedding(70, 8)
            self.block = sampan.nn.TransformerEncoderLayer(8, 2, 8)

        def forward(self, x):
            return self.block(self.words(x))

    spec = sampan.static.InputSpec([None, None], "int64")
    sampan.jit.save(Unmasked().eval(), str(tokenizer / "m"), [spec])
    encoder = Encoder.from_pretrained(tokenizer)
    np.testing.assert_array_equal(encoder.embed(TEXTS), [encoder.embed([x])[0] for x in TEXTS])


def test_what_an_export_does_not_say_or_cannot_do_is_named(models, tokenizer, tmp_path):
    path = export(models["logits"], tmp_path / "m", "logits")
    with pytest.raises(ModelError, match="Give --task classify or multi-label"):
        Encoder.from_pretrained(path, tokenizer=tokenizer).predict(TEXTS)
    assert Encoder.from_pretrained(path, tokenizer=models["logits"]).task == "classify"
    with pytest.raises(ModelError, match="serve classify or multi-label or regress, not tag"):
        Encoder.from_pretrained(path, task="tag")
    with pytest.raises(ModelError, match="it gives no vectors"):
        Encoder.from_pretrained(path, tokenizer=models["logits"]).embed(TEXTS)
    with pytest.raises(ModelError, match="--tokenizer"):
        Encoder.from_pretrained(path, task="classify").predict(TEXTS)
    with pytest.raises(UnsupportedError, match="an export cannot change its precision"):
        Encoder.from_pretrained(path, "float16")


def test_an_export_of_another_kind_of_model_is_refused(conformance):
    with pytest.raises(ModelError, match="are not an encoder's"):
        Encoder.from_pretrained(conformance / "models/mlp/pdmodel")
