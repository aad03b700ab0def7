"""Texts to token ids, with the characters and words that they stand for."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import tokenizers
from tokenizers import models, normalizers

from sampan.text.files import ModelFiles
from sampan.text.tokenizer_files import SECOND_USE, has_sentencepiece, read_tokenizer

LEAST_CHARACTERS = 1 << 14
SPARE_WORDS = 16  # A cut changes the word that it falls in, or the few that an added token spans.

_VOCABULARIES = ("tokenizer.json", "vocab.txt")
_FILES = (*_VOCABULARIES, "added_tokens.json", "special_tokens_map.json")
_FIRST_UNSPACED = "\u2e80"  # Chinese and Japanese start here, and put no spaces between words.


@dataclass(frozen=True)
class Tokens:
    """A whole text's, without special ones."""

    text: str
    ids: list[int]
    encoding: tokenizers.Encoding
    marks_words: bool  # Whether its words end at punctuation and at each Chinese character.

    @cached_property
    def _offsets(self) -> list[tuple[int, int]]:
        return self.encoding.offsets

    @property
    def words(self) -> list[int]:
        """Each word's first token, and then the number of tokens."""
        words, offsets = self.encoding.word_ids, self._offsets

        def starts(token: int) -> bool:
            if not token or words[token] != words[token - 1]:
                return True
            start = offsets[token][0]
            if self.marks_words or not start or start < offsets[token - 1][1]:
                return False
            return not all(
                x.isalnum() and x < _FIRST_UNSPACED for x in self.text[start - 1 : start + 1]
            )

        return [*filter(starts, range(len(self.ids))), len(self.ids)]

    def characters(self, first: int, last: int) -> tuple[int, int]:
        """Where these tokens start and end in the text, without a leading space."""
        start, end = self._offsets[first][0], self._offsets[last][1]
        return end - len(self.text[start:end].lstrip()), end


def has_tokenizer(files: ModelFiles) -> bool:
    return any(map(files.find, _VOCABULARIES)) or has_sentencepiece(files)


class Tokenizer:
    """Works on one text at a time, in the caller's thread.

    The library's batch calls start a pool of their own, which obeys no thread limit of ours and
    does not survive a fork. Tokenising is about a fiftieth of the smallest encoder's work.
    """

    def __init__(self, files: ModelFiles, *, lower_case: bool) -> None:
        self.folder = files.folder
        self.config, self._backend = read_tokenizer(files)
        if lower_case:
            steps = (normalizers.Lowercase(), self._backend.normalizer)
            self._backend.normalizer = normalizers.Sequence([s for s in steps if s is not None])
        self._marks_words = isinstance(self._backend.model, models.WordPiece)
        known = map(self._backend.token_to_id, (self.config.pad_token or "", "<pad>"))
        self.padding_id: int = next((x for x in known if x is not None), 0)
        self._templates = [self._template(None), self._template("a")]

    def _template(self, pair: str | None) -> list[tuple[int | None, int, int]]:
        """Which text goes in each place of a row, or else which special token; and its segment."""
        row = self._backend.encode("a", pair)
        places = zip(row.sequence_ids, row.ids, row.type_ids, strict=True)
        runs = ((text, list(run)) for text, run in groupby(places, lambda place: place[0]))
        return [place for text, run in runs for place in (run if text is None else run[:1])]

    def specials(self, texts: int) -> int:
        return len(self._templates[texts - 1]) - texts

    def split(self, text: str) -> Tokens:
        encoding = self._backend.encode(text, add_special_tokens=False)
        return Tokens(text, [x % SECOND_USE for x in encoding.ids], encoding, self._marks_words)

    def leading(self, text: str, count: int, *, from_end: bool = False) -> Tokens:
        """Of enough of the text that its first `count` tokens, or its last, are the whole text's.

        A megabyte takes the library seconds, with the GIL held, and hundreds of megabytes.
        """
        size = max(LEAST_CHARACTERS, 16 * count)
        while size < len(text):
            tokens = self.split(text[-size:] if from_end else text[:size])
            words = tokens.encoding.word_ids[:: -1 if from_end else 1]
            if len(set(words[count:])) > SPARE_WORDS:
                return tokens
            size *= 4
        return self.split(text)

    def framed(self, texts: Sequence[list[int]]) -> tuple[list[int], list[int], int]:
        """One or two texts among special tokens: ids, segments, and where the last starts."""
        ids: list[int] = []
        segments, start = [], 0
        for text, special, segment in self._templates[len(texts) - 1]:
            part = [special] if text is None else texts[text]
            start = len(ids) if text == len(texts) - 1 else start
            ids += part
            segments += [segment] * len(part)
        return ids, segments, start

    def contents(self) -> dict[str, bytes]:
        """The files that make this tokeniser again in any folder."""
        settings = self.config.model_dump(exclude_unset=True)
        if self.config.init_class and self.config.is_wordpiece:
            settings["tokenizer_class"] = "BertTokenizer"  # transformers has no ErnieTokenizer.
        paths = (self.folder / name for name in _FILES)
        contents = {path.name: path.read_bytes() for path in paths if path.is_file()}
        if contents.keys().isdisjoint(_VOCABULARIES):  # Its folder is gone.
            contents["tokenizer.json"] = self._backend.to_str().encode()
        return contents | {"tokenizer_config.json": json.dumps(settings, indent=2).encode()}
