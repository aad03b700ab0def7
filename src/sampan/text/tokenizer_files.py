"""A tokeniser, built as its files say. transformers and PaddleNLP write them a little apart."""

import re
from typing import Annotated, Literal

import tokenizers
from pydantic import BaseModel, BeforeValidator, PositiveFloat, RootModel
from tokenizers import models, normalizers, pre_tokenizers, processors

from sampan.core.errors import ModelError
from sampan.text.files import ModelFiles, damaged

_WORDPIECE = re.compile(r"(Bert|DistilBert|Ernie|ErnieGram|MPNet)(Fast|Faster)?Tokenizer(Fast)?")
_PADDLENLP_FILES = ("model_state.pdparams", "model_config.json")
# PaddleNLP makes a word of each symbol too, where BERT does so for punctuation only.
_SYMBOLS = r"[\p{S}\x{b2}\x{ba}\x{3007}\x{b5}\x{d8}\x{14b}\x{1b1}]"
# PaddleNLP numbers added tokens on from the count of distinct lines, so after a repeated line one
# has a special token's id. The library keeps one token an id, so this bit tells the two apart.
SECOND_USE = 1 << 24

# Older files store a special token as an object.
_Token = Annotated[str, BeforeValidator(lambda v: v.get("content") if isinstance(v, dict) else v)]


class _AddedToken(BaseModel):
    content: str
    single_word: bool = False
    normalized: bool = True
    special: bool = False


class _AddedIds(RootModel[dict[str, int]]):
    """added_tokens.json, which older files have in place of `added_tokens_decoder`."""

    root: dict[str, int] = {}


class _SpecialTokens(BaseModel):
    """special_tokens_map.json."""

    additional_special_tokens: list[_Token] | None = None


class TokenizerConfig(_SpecialTokens, extra="allow", protected_namespaces=()):
    """tokenizer_config.json."""

    tokenizer_class: str | None = None
    init_class: str | None = None  # Only PaddleNLP writes it.
    model_max_length: PositiveFloat | None = None  # 1e30 stands for no limit.
    truncation_side: Literal["left", "right"] = "right"
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True
    unk_token: _Token | None = "[UNK]"
    cls_token: _Token | None = "[CLS]"
    sep_token: _Token | None = "[SEP]"
    pad_token: _Token | None = "[PAD]"
    mask_token: _Token | None = "[MASK]"
    added_tokens_decoder: dict[int, _AddedToken] = {}

    @property
    def kind(self) -> str:
        return self.init_class or self.tokenizer_class or "BertTokenizer"

    @property
    def is_wordpiece(self) -> bool:
        return _WORDPIECE.fullmatch(self.kind) is not None


def read_tokenizer(files: ModelFiles) -> tuple[TokenizerConfig, tokenizers.Tokenizer]:
    config = files.read_or_default("tokenizer_config.json", TokenizerConfig)
    if not config.init_class and _is_paddlenlps(files, config):
        config.init_class = config.kind
    backend = _from_json(files, config) or _from_vocabulary(files, config)
    _add_tokens(backend, files, config.added_tokens_decoder)
    backend.no_padding()
    backend.no_truncation()
    return config, backend


def has_sentencepiece(files: ModelFiles) -> bool:
    return any(
        any(files.folder.glob(x)) for x in ("*piece*.model", "spm*.model", "tokenizer.model")
    )


def _is_paddlenlps(files: ModelFiles, config: TokenizerConfig) -> bool:
    if config.kind.startswith("Ernie") or any(
        (files.folder / x).exists() for x in _PADDLENLP_FILES
    ):
        return True
    model = files.folder / "config.json"
    return model.is_file() and b'"paddlenlp_version"' in model.read_bytes()


def _from_json(files: ModelFiles, config: TokenizerConfig) -> tokenizers.Tokenizer | None:
    path = files.find("tokenizer.json")
    if path is None:
        return None
    try:
        backend = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # The library raises nothing narrower.
        raise damaged(path, error) from None
    # Where the two files disagree, transformers follows tokenizer_config.json.
    if config.is_wordpiece and isinstance(backend.normalizer, normalizers.BertNormalizer):
        for key, attribute in (
            ("do_lower_case", "lowercase"),
            ("strip_accents", "strip_accents"),
            ("tokenize_chinese_chars", "handle_chinese_chars"),
        ):
            if key in config.model_fields_set:
                setattr(backend.normalizer, attribute, getattr(config, key))
    return backend


def _from_vocabulary(files: ModelFiles, config: TokenizerConfig) -> tokenizers.Tokenizer:
    is_pieces = config.kind.startswith(("ErnieM", "ErnieTiny")) or has_sentencepiece(files)
    if is_pieces or not config.is_wordpiece:
        what = f"a SentencePiece tokeniser ({config.kind})" if is_pieces else f"a {config.kind}"
        raise ModelError(
            f"{files.folder}: sampan cannot build {what} from its vocabulary. Add the model's "
            "tokenizer.json, or choose a model with a WordPiece vocabulary."
        )
    path = files.require("vocab.txt")
    try:
        # Not splitlines(): Chinese vocabularies hold U+2028 as a token.
        lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")
    except UnicodeDecodeError as error:
        raise damaged(path, error) from None
    ids = {token: index for index, token in enumerate(lines)}  # Of repeated lines, the last counts.
    first, last = config.cls_token or "", config.sep_token or ""
    for token in (config.unk_token, first, last):
        if token not in ids:
            raise damaged(path, f"it lacks the token {token!r}")
    added = {x.content: index for index, x in config.added_tokens_decoder.items()}
    added = added or files.read_or_default("added_tokens.json", _AddedIds).root
    taken = set(ids.values())
    ids |= {x: index + SECOND_USE * (index in taken) for x, index in added.items() if x not in ids}

    backend = tokenizers.Tokenizer(models.WordPiece(ids, unk_token=config.unk_token))
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=config.tokenize_chinese_chars,
        strip_accents=config.strip_accents,
        lowercase=config.do_lower_case,
    )
    steps: list[pre_tokenizers.PreTokenizer] = [pre_tokenizers.BertPreTokenizer()]
    if config.init_class:
        steps.append(pre_tokenizers.Split(tokenizers.Regex(_SYMBOLS), "isolated"))
    backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
    backend.post_processor = processors.BertProcessing((last, ids[last]), (first, ids[first]))
    specials = [config.unk_token, first, last, config.pad_token, config.mask_token]
    for listing in (config, files.read_or_default("special_tokens_map.json", _SpecialTokens)):
        specials += listing.additional_special_tokens or ()
    backend.add_special_tokens([token for token in specials if token in ids])
    if not config.added_tokens_decoder:
        backend.add_tokens([token for token in added if token not in specials])
    return backend


def _add_tokens(
    backend: tokenizers.Tokenizer, files: ModelFiles, tokens: dict[int, _AddedToken]
) -> None:
    known = {token.content for token in backend.get_added_tokens_decoder().values()}
    for index, token in sorted(tokens.items()):
        if token.content not in known:
            backend.add_tokens([tokenizers.AddedToken(**token.model_dump())])
        if backend.token_to_id(token.content) not in (index, index + SECOND_USE):
            raise ModelError(
                f"{files.folder}: the added token {token.content!r} has id {index}, which does not "
                "fit the vocabulary. Check that the tokeniser's files come from one model."
            )
