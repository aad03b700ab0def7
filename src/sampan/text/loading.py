"""From what a user names, and their choices, to a loaded model, its tokeniser and its pooling."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sampan import nn
from sampan.core.errors import DataError, ModelError, suggest
from sampan.text.checkpoint import Checkpoint
from sampan.text.config import EncoderConfig
from sampan.text.files import ModelFiles, locate, onnx_refusal
from sampan.text.head import POOLINGS, Dense, Head, Normalize, Shorten
from sampan.text.model import Model
from sampan.text.paddlenlp import CONFIG_NAMES, read_config
from sampan.text.recipe import DenseConfig, NormalizeConfig, Recipe, read_recipe
from sampan.text.tasks import Task
from sampan.text.tokenizer import Tokenizer, has_tokenizer
from sampan.text.weights import WEIGHT_NAMES, Weights

Name = str | os.PathLike[str]

_WEIGHT_SUFFIXES = (".safetensors", ".pdparams", ".bin")
_ACTIVATIONS: dict[str, Callable[[], nn.Layer] | None] = {
    "torch.nn.modules.linear.Identity": None,
    "torch.nn.modules.activation.GELU": nn.GELU,
    "torch.nn.modules.activation.ReLU": nn.ReLU,
    "torch.nn.modules.activation.Sigmoid": nn.Sigmoid,
    "torch.nn.modules.activation.Tanh": nn.Tanh,
}


class Loaded(NamedTuple):
    model: Model
    tokenizer: Tokenizer | None
    recipe: Recipe


def load(
    name: Name, tokenizer: Name | None, task: Task | None, pooling: str | None, revision: str | None
) -> Loaded:
    path = Path(name).expanduser()
    if path.suffix.lower() == ".onnx":
        raise onnx_refusal(path)
    if revision is not None and (path.exists() or _is_export(path)):
        raise DataError(
            f"{path}: this is on disk, and --revision is for a Hugging Face name. Leave it out."
        )
    given = (
        None if tokenizer is None else locate(tokenizer, revision if tokenizer == name else None)
    )
    if given and not has_tokenizer(given):
        raise ModelError(
            f"{given.folder}: there is no tokenizer.json or vocab.txt. Give --tokenizer the folder "
            "that the model's tokeniser was saved in."
        )
    if _is_export(path):
        return _load_export(path, given, task)
    # Small files come first, so that a model is refused before its weights are downloaded.
    recipe = read_recipe(locate(name, revision))
    files = recipe.encoder_files
    if not any(map(files.find, CONFIG_NAMES)) and (onnx := files.ending_in(".onnx")):
        raise onnx_refusal(files.folder / onnx)
    config = read_config(files)
    choose_poolings(recipe, pooling)
    given = given or (files if has_tokenizer(files) else None)
    splitter = Tokenizer(given, lower_case=recipe.transformer.do_lower_case) if given else None
    return Loaded(Checkpoint(files, config, task), splitter, recipe)


def _is_export(path: Path) -> bool:
    """A folder that has a checkpoint as well is taken for that."""
    if not path.is_dir():
        prefixed = (Path(f"{path}{suffix}") for suffix in (".pdmodel", ".pdiparams"))
        is_own = path.name in (*CONFIG_NAMES, *WEIGHT_NAMES) or path.suffix in _WEIGHT_SUFFIXES
        return not is_own if path.is_file() else any(x.is_file() for x in prefixed)
    if any((path / name).is_file() for name in (*WEIGHT_NAMES, "modules.json")):
        return False
    patterns = ("*.pdmodel", "*.pdiparams", "__model__")
    return any(any(path.glob(depth + x)) for x in patterns for depth in ("", "*/"))


def _load_export(path: Path, given: ModelFiles | None, task: Task | None) -> Loaded:
    from sampan.formats.reading import read_model
    from sampan.text.exported import Exported

    program = read_model(path)
    files = given or ModelFiles(path if path.is_dir() else program.path.parent)
    tokenizer = Tokenizer(files, lower_case=False) if has_tokenizer(files) else None
    config: EncoderConfig | None = None
    with suppress(ModelError):  # It would only name the task and the labels.
        config = read_config(files)
    model = Exported(program, config, tokenizer.padding_id if tokenizer else 0, task)
    return Loaded(model, tokenizer, Recipe(files))


def choose_poolings(recipe: Recipe, pooling: str | None) -> list[str]:
    if pooling is not None:
        choices = [*POOLINGS, "pooler"]
        if pooling not in choices:
            raise DataError(f"there is no pooling {pooling!r}.{suggest(pooling, choices)}")
        return [pooling]
    for mode in recipe.pooling.modes:
        if mode not in POOLINGS:
            raise ModelError(
                f"{recipe.encoder_files.folder}: the Pooling module asks for {mode!r}, but sampan "
                f"has only {', '.join(POOLINGS)}. Choose another with --pooling."
            )
    return recipe.pooling.modes


def load_head(
    recipe: Recipe, model: Model, pooling: str | None, normalize: bool | None
) -> Head | None:
    """The recipe's steps in order. `normalize` decides only whether the result has unit length."""
    if pooling is None and not model.width:
        if not model.pooled_width:
            return None
        pooling = "pooler"
    poolings = choose_poolings(recipe, pooling)
    width = model.pooled_width if pooling == "pooler" else len(poolings) * (model.width or 0)
    if not width and pooling == "pooler":
        raise ModelError(
            f"{model.path}: this model was saved without its pooler. Use --pooling cls or mean."
        )
    if not width:
        raise ModelError(f"{model.path}: it gives no hidden states to pool. Leave out --pooling.")
    steps: list[nn.Layer] = []
    for files, config in recipe.steps:
        if isinstance(config, NormalizeConfig):
            steps.append(Normalize())
        else:
            steps.append(_load_dense(files, config, width))
            width = config.out_features
    while normalize is not None and steps and isinstance(steps[-1], Normalize):
        steps.pop()
    if recipe.truncate_dim and recipe.truncate_dim < width:
        width = recipe.truncate_dim
        steps.append(Shorten(width))
    if normalize:
        steps.append(Normalize())
    return Head(poolings, steps, width)


def _load_dense(files: ModelFiles, config: DenseConfig, width: int) -> Dense:
    path = files.folder / "config.json"
    if config.activation_function not in _ACTIVATIONS:
        known = ", ".join(name.rpartition(".")[2] for name in _ACTIVATIONS)
        raise ModelError(
            f"{path}: the activation is {config.activation_function}, but sampan has only "
            f"{known} here. Choose another model."
        )
    if config.in_features != width:
        raise ModelError(
            f"{path}: this Dense takes {config.in_features} values, but is given {width}. "
            "Use the pooling that the model was trained with."
        )
    activation = _ACTIVATIONS[config.activation_function]
    with nn.initializer.skipped():
        dense = Dense(width, config.out_features, activation() if activation else None, config.bias)
    Weights(files).fill(dense.linear, "linear")
    return dense
