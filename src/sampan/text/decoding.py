"""From a head's logits to each task's result, which is plain data."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sampan.text.batches import Window
from sampan.text.tasks import Task

Result = dict[str, Any]
Logits = NDArray[np.floating[Any]]

_MARK_FIRST = re.compile(r"([BIMESLU])[-_](.+)", re.IGNORECASE)
_MARK_LAST = re.compile(r"(.+)[-_]([BIMES])", re.IGNORECASE)


def of_text(task: Task, labels: Sequence[str], logits: Logits) -> Result:
    if task is Task.CLASSIFY:
        scores, best = _softmax(logits).tolist(), int(logits.argmax())
        named = dict(zip(labels, scores, strict=True))
        return {"label": labels[best], "score": scores[best], "scores": named}
    if task is Task.MULTI_LABEL:
        scores = _sigmoid(logits).tolist()
        chosen = [labels[x] for x in np.argsort(-logits, kind="stable") if logits[x] > 0]
        return {"labels": chosen, "scores": dict(zip(labels, scores, strict=True))}
    if task is Task.REGRESS and len(logits) > 1:
        return {"scores": logits.tolist()}
    return {"score": float(logits[0] if len(logits) == 1 else _softmax(logits)[1])}


def by_label(task: Task, logits: Logits) -> Logits:
    """A score for each of the head's outputs."""
    if task is Task.REGRESS:
        return logits
    return _sigmoid(logits) if task is Task.MULTI_LABEL or len(logits) == 1 else _softmax(logits)


def relevance(logits: Logits, *, raw: bool) -> float:
    """A reranker's probability that a passage answers, or its log odds."""
    odds = logits[0] if len(logits) == 1 else logits[1] - logits[0]
    return float(odds if raw else _sigmoid(odds))


def spans(labels: Sequence[str], windows: Sequence[tuple[Window, Logits]]) -> Result:
    """A word has its first token's label, from the window in which that is furthest from an end."""
    tokens = windows[0][0].tokens
    logits = np.empty((len(tokens.ids), len(labels)), np.float32)
    end = 0
    for (_, first, count, at), values in windows:
        start = (first + end) // 2 if first else 0
        end = first + count
        logits[start:end] = values[at + start - first : at + count]
    words = tokens.words
    scores = _softmax(logits[words[:-1]])
    best, found = scores.argmax(-1), []
    for label, first, last in _runs([labels[x] for x in best]):
        start, end = tokens.characters(words[first], words[last + 1] - 1)
        score = float(scores[first : last + 1].max(-1).mean())
        text = tokens.text[start:end]
        found.append({"label": label, "start": start, "end": end, "text": text, "score": score})
    return {"spans": found}


def answer(windows: Sequence[tuple[Window, Logits]], longest: int) -> Result:
    """The span with the greatest P(start) * P(end) in any window, widened to whole words."""
    tokens = windows[0][0].tokens
    if not tokens.ids:
        return {"answer": "", "start": 0, "end": 0, "score": 0.0}
    score, first, last = max(_best_span(*each, longest) for each in windows)
    words = tokens.words
    before, after = np.searchsorted(words, [first, last], side="right")
    start, end = tokens.characters(words[before - 1], words[after] - 1)
    return {"answer": tokens.text[start:end], "start": start, "end": end, "score": score}


def _best_span(window: Window, logits: Logits, longest: int) -> tuple[float, int, int]:
    _, first, count, at = window
    # The row's first token stands for no answer in this window, and so takes its share.
    starts, ends = _softmax(logits[[0, *range(at, at + count)]].T)[:, 1:]
    longest = min(longest, count)
    scores = starts[:, None] * sliding_window_view(np.pad(ends, (0, longest - 1)), longest)
    start, extent = divmod(int(scores.argmax()), longest)
    return float(scores[start, extent]), first + start, first + start + extent


def _runs(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each entity's label and its first and last word."""
    first = 0
    marked = list(map(_parsed, tags))
    for place, (mark, label) in enumerate(marked):
        following, next_label = marked[place + 1] if place + 1 < len(marked) else ("B", None)
        if next_label != label or mark in "ESLU" or following in "BSU":
            if label.upper() != "O":
                yield label, first, place
            first = place + 1


@cache
def _parsed(tag: str) -> tuple[str, str]:
    """A tag's mark and label, in BIO, BIOES, BMES or BILOU, with the mark at either end."""
    if found := _MARK_FIRST.fullmatch(tag):
        return found[1].upper(), found[2]
    if found := _MARK_LAST.fullmatch(tag):
        return found[2].upper(), found[1]
    return (tag.upper(), "") if tag.upper() in set("BIMES") else ("I", tag)


def _sigmoid(logits: Logits) -> Logits:
    return np.exp(-np.logaddexp(0, -logits))


def _softmax(logits: Logits) -> Logits:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)  # type: ignore[no-any-return]
