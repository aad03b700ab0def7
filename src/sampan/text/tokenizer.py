"""Texts to token ids, as the model's own tokeniser files say."""

from typing import Annotated, Literal

import tokenizers
from pydantic import BaseModel, BeforeValidator, PositiveFloat, RootModel
from tokenizers import models, normalizers, pre_tokenizers, processors

from sampan.core.errors import ModelError
from sampan.text.files import ModelFiles, damaged

_WORDPIECE_CLASSES = ("BertTokenizer", "BertTokenizerFast", "ErnieTokenizer")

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


class TokenizerConfig(BaseModel, protected_namespaces=()):
    """tokenizer_config.json."""

    tokenizer_class: str | None = None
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
    def is_wordpiece(self) -> bool:
        return self.tokenizer_class in (None, *_WORDPIECE_CLASSES)


class Tokenizer:
    """Works on one text at a time, in the caller's thread.

    The library's batch calls start a pool of their own, which obeys no thread limit of ours and
    does not survive a fork. Tokenising is about a fiftieth of the smallest encoder's work.
    """

    def __init__(self, files: ModelFiles, *, lower_case: bool) -> None:
        self.config = files.read_or_default("tokenizer_config.json", TokenizerConfig)
        self._backend = _from_json(files, self.config) or _from_vocabulary(files, self.config)
        _add_tokens(self._backend, files, self.config.added_tokens_decoder)
        self._backend.no_padding()
        self._backend.no_truncation()
        if lower_case:
            steps = (normalizers.Lowercase(), self._backend.normalizer)
            self._backend.normalizer = normalizers.Sequence([s for s in steps if s is not None])
        self._special_count: int = self._backend.num_special_tokens_to_add(is_pair=False)

    def encode(self, text: str, max_length: int) -> tuple[list[int], bool]:
        """At most `max_length` ids, special tokens included, and whether any were cut off."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        room = max_length - self._special_count
        truncated = len(encoding) > room
        if truncated:
            encoding.truncate(room, direction=self.config.truncation_side)
        return self._backend.post_process(encoding).ids, truncated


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
    if not config.is_wordpiece:
        raise ModelError(
            f"{files.folder}: sampan cannot build a {config.tokenizer_class} from its vocabulary. "
            "Add the model's tokenizer.json."
        )
    path = files.require("vocab.txt")
    try:
        # Not splitlines(): Chinese vocabularies hold U+2028 as a token.
        lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")
    except UnicodeDecodeError as error:
        raise damaged(path, error) from None
    ids = {token: index for index, token in enumerate(lines)}
    first, last = config.cls_token or "", config.sep_token or ""
    for token in (config.unk_token, first, last):
        if token not in ids:
            raise damaged(path, f"it lacks the token {token!r}")

    backend = tokenizers.Tokenizer(models.WordPiece(ids, unk_token=config.unk_token))
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=config.tokenize_chinese_chars,
        strip_accents=config.strip_accents,
        lowercase=config.do_lower_case,
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing((last, ids[last]), (first, ids[first]))
    specials = (config.unk_token, first, last, config.pad_token, config.mask_token)
    backend.add_special_tokens([token for token in specials if token in ids])
    if not config.added_tokens_decoder:
        added = files.read_or_default("added_tokens.json", _AddedIds).root
        _add_tokens(backend, files, {i: _AddedToken(content=token) for token, i in added.items()})
    return backend


def _add_tokens(
    backend: tokenizers.Tokenizer, files: ModelFiles, tokens: dict[int, _AddedToken]
) -> None:
    known = backend.get_added_tokens_decoder()
    for index, token in sorted(tokens.items()):
        if index not in known:
            backend.add_tokens([tokenizers.AddedToken(**token.model_dump())])
        if backend.token_to_id(token.content) != index:
            raise ModelError(
                f"{files.folder}: the added token {token.content!r} has id {index}, which does not "
                "fit the vocabulary. Check that the tokeniser's files come from one model."
            )
