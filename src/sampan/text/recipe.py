"""A model's sentence-transformers files. Whatever would change a vector is applied or refused."""

from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal

from pydantic import BaseModel, Field, PositiveInt, RootModel

from sampan.core.errors import ModelError
from sampan.text.files import ModelFiles

_OWN_FILES = ("modules.json", "config_sentence_transformers.json", "sentence_bert_config.json")

# Files from before `pooling_mode` have a flag per mode, and join the results in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class _Kind(BaseModel, protected_namespaces=()):
    model_type: str | None = None


class _Module(BaseModel):
    type: str
    path: str = ""

    @property
    def kind(self) -> str:
        """The class's name. Its package path differs between versions of the library."""
        is_standard = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_standard else self.type


class _Modules(RootModel[list[_Module]]):
    """modules.json."""


class _TextOutput(BaseModel):
    method: Literal["forward"] = "forward"
    method_output_name: Literal["last_hidden_state"] = "last_hidden_state"


class TransformerConfig(BaseModel, protected_namespaces=()):
    """sentence_bert_config.json."""

    max_seq_length: PositiveInt | None = None
    do_lower_case: bool = False
    transformer_task: Literal["feature-extraction"] = "feature-extraction"
    module_output_name: Literal["token_embeddings"] = "token_embeddings"
    modality_config: dict[Literal["text"], _TextOutput] = {}
    processing_kwargs: dict[str, object] | None = Field(default=None, max_length=0)
    tokenizer_args: dict[str, object] | None = Field(default=None, max_length=0)
    config_args: dict[str, object] | None = Field(default=None, max_length=0)


class PoolingConfig(BaseModel, extra="allow"):
    pooling_mode: str | list[str] | None = None
    include_prompt: bool = True

    @property
    def modes(self) -> list[str]:
        if isinstance(self.pooling_mode, str):
            return [self.pooling_mode]
        flagged = [mode for flag, mode in _POOLING_FLAGS.items() if getattr(self, flag, False)]
        return self.pooling_mode or flagged or ["mean"]


class NormalizeConfig(BaseModel):
    module_input_name: Literal["sentence_embedding"] = "sentence_embedding"
    module_output_name: Literal["sentence_embedding"] | None = None


class DenseConfig(BaseModel):
    in_features: PositiveInt
    out_features: PositiveInt
    bias: bool = True
    activation_function: str = "torch.nn.modules.activation.Tanh"
    use_residual: Literal[False] = False
    module_input_name: Literal["sentence_embedding"] = "sentence_embedding"
    module_output_name: Literal["sentence_embedding"] | None = None


class _ModelConfig(BaseModel, protected_namespaces=()):
    """config_sentence_transformers.json."""

    model_type: Literal["SentenceTransformer"] = "SentenceTransformer"
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None
    truncate_dim: PositiveInt | None = None


Step = tuple[ModelFiles, DenseConfig | NormalizeConfig]


@dataclass(frozen=True)
class Recipe:
    """The defaults are for a plain checkpoint: mean pooling and nothing after it."""

    encoder_files: ModelFiles
    transformer: TransformerConfig = field(default_factory=TransformerConfig)
    pooling: PoolingConfig = field(default_factory=PoolingConfig)
    steps: tuple[Step, ...] = ()
    prefix: str = ""
    prompts: dict[str, str | None] = field(default_factory=dict)
    truncate_dim: int | None = None
    folders: tuple[Path, ...] = ()  # The model's own, and then those of its modules.

    def companions(self) -> dict[str, Path]:
        """The recipe's files, by their names within the model's folder."""
        if not self.folders:
            return {}
        root, *modules = self.folders
        paths = [*map(root.joinpath, _OWN_FILES), *(x for each in modules for x in each.glob("*"))]
        return {str(path.relative_to(root)): path for path in paths if path.is_file()}


def read_recipe(files: ModelFiles) -> Recipe:
    if not files.find("modules.json") or _is_cross_encoder(files):
        return Recipe(files)
    transformer, pooling, *rest = modules = _read_modules(files)
    model = files.read_or_default("config_sentence_transformers.json", _ModelConfig)
    if model.default_prompt_name not in (None, *model.prompts):
        raise ModelError(
            f"{files.folder / 'config_sentence_transformers.json'}: default_prompt_name is "
            f"{model.default_prompt_name!r}, but no prompt has that name. Add it to prompts."
        )
    encoder_files = files.inside(transformer.path)
    return Recipe(
        encoder_files,
        transformer=encoder_files.read_or_default("sentence_bert_config.json", TransformerConfig),
        pooling=files.inside(pooling.path).read("config.json", PoolingConfig),
        steps=tuple(_read_step(files.inside(module.path), module) for module in rest),
        prefix=model.prompts.get(model.default_prompt_name or "") or "",
        prompts=model.prompts,
        truncate_dim=model.truncate_dim,
        folders=() if transformer.path else tuple(files.folder / x.path for x in modules),
    )


def _is_cross_encoder(files: ModelFiles) -> bool:
    """One whose only module is a checkpoint with its own head."""
    modules = files.read("modules.json", _Modules).root
    is_bare = [(module.kind, module.path) for module in modules] == [("Transformer", "")]
    return is_bare and files.read_or_default(_OWN_FILES[1], _Kind).model_type == "CrossEncoder"


def _read_modules(files: ModelFiles) -> list[_Module]:
    path = files.folder / "modules.json"
    # Dropout does nothing outside training.
    modules = [m for m in files.read("modules.json", _Modules).root if m.kind != "Dropout"]
    if len(modules) < 2:
        modules.append(_Module(type="nothing"))
    for index, module in enumerate(modules):
        allowed = [("Transformer",), ("Pooling",), ("Dense", "Normalize")][min(index, 2)]
        if module.kind not in allowed:
            raise ModelError(
                f"{path}: module {index} is {module.kind}, where sampan needs "
                f"{' or '.join(allowed)}. Choose a model made of Transformer and Pooling, then any "
                "of Dense and Normalize."
            )
        if PurePath(module.path).anchor or ".." in PurePath(module.path).parts:
            raise ModelError(
                f"{path}: the path {module.path!r} leads out of the model's folder. "
                "Move the module's files inside it."
            )
    return modules


def _read_step(files: ModelFiles, module: _Module) -> Step:
    if module.kind == "Dense":
        return files, files.read("config.json", DenseConfig)
    if module.type == "sentence_transformers.models.Normalize":
        return files, NormalizeConfig()  # It had no file under this name: spare the Hub a request.
    return files, files.read_or_default("config.json", NormalizeConfig)
