"""From a model's files, and the user's choices over them, to loaded layers."""

from collections.abc import Callable

from sampan import nn
from sampan.core.errors import DataError, ModelError, suggest
from sampan.text.config import EncoderConfig
from sampan.text.files import ModelFiles
from sampan.text.head import POOLINGS, Dense, Head, Normalize, Pooler, Shorten
from sampan.text.network import Bert
from sampan.text.recipe import DenseConfig, NormalizeConfig, Recipe
from sampan.text.weights import Weights, fill_bert

_ACTIVATIONS: dict[str, Callable[[], nn.Layer] | None] = {
    "torch.nn.modules.linear.Identity": None,
    "torch.nn.modules.activation.GELU": nn.GELU,
    "torch.nn.modules.activation.ReLU": nn.ReLU,
    "torch.nn.modules.activation.Sigmoid": nn.Sigmoid,
    "torch.nn.modules.activation.Tanh": nn.Tanh,
}


def load_network(config: EncoderConfig, weights: Weights) -> Bert:
    with nn.initializer.skipped():
        network = Bert(config)
    fill_bert(network, weights)
    return network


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
    recipe: Recipe, weights: Weights, poolings: list[str], hidden_size: int, normalize: bool | None
) -> Head:
    """The recipe's steps in order. `normalize` decides only whether the result has unit length."""
    steps: list[nn.Layer] = []
    width = hidden_size * len(poolings)
    if poolings == ["pooler"]:
        poolings = ["cls"]
        steps.append(_load_pooler(weights, width))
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


def _load_pooler(weights: Weights, width: int) -> Pooler:
    if "pooler.dense.weight" not in weights.unread:
        raise ModelError(
            f"{weights.path}: this model was saved without its pooler. Use --pooling cls or mean."
        )
    with nn.initializer.skipped():
        pooler = Pooler(width)
    weights.fill(pooler.linear, "pooler.dense")
    return pooler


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
