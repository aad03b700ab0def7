"""One declaration for all of an operator's spellings: Paddle 1.x's, 2.x's and PIR's.

    @declare("topk top_k_v2", "X, K|k:int; axis, largest, sorted -> Out, Indices")

The names are the operator's types. One without a dialect serves a ProgramDesc, and also PIR unless
`pd_op.<name>` is declared too. The signature has an entry for each of the function's parameters:
the slots and attributes that may hold it, of which the first that is present counts, and after a
colon one of the `FORMS`. The entries before the semicolon are PIR's operands, in order. A result is
`Out` unless the signature says otherwise; one with a star fills its slot's variables from a list.
In PIR the results are in the order written, unless one has its position before it: `19|Y`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeVar

from sampan.core.errors import ModelError, UnsupportedError
from sampan.core.size import identical
from sampan.core.tensor import Tensor
from sampan.formats.operators.hints import is_hint
from sampan.formats.operators.values import FORMS, Ragged, RunBlock, Values, offsets_key, value_of
from sampan.formats.program import Operator, Reference

Function = TypeVar("Function", bound=Callable[..., Any])
Rule = Callable[[Operator, Values, RunBlock], None]

_RULES: dict[str, Rule] = {}


def rule_for(kind: str) -> Rule | None:
    plain = kind.rstrip("_")  # PIR's in-place operators are the plain ones.
    spellings = (kind, plain, plain.removeprefix("pd_op."))
    return next((_RULES[name] for name in spellings if name in _RULES), None)


def rule(names: str) -> Callable[[Rule], Rule]:
    """For an operator that is no function of its inputs: it gets the variables themselves."""

    def register(function: Rule) -> Rule:
        assert not _RULES.keys() & names.split(), f"{names} is declared twice"
        _RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def declare(names: str, signature: str = "X") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        rule(names)(_Declaration(signature, function))
        return function

    return register


def direct(function: Callable[..., Any], names: str, signature: str = "X") -> None:
    """Declare an operator that is one of sampan's functions as it stands."""
    declare(names, signature)(function)


def edited_variable(operator: Operator) -> list[str]:
    """The operand that one of PIR's in-place operators overwrites with its result, if any."""
    if not operator.type.endswith("_") or operator.type.endswith("batch_norm_"):
        return []
    return operator.inputs.get("1" if operator.type == "pd_op.assign_out_" else "0", [])


class _Entry(NamedTuple):
    spellings: list[str]
    form: str

    def read(self, operator: Operator, values: Values) -> Any:
        for spelling in self.spellings:
            if names := operator.inputs.get(spelling):
                found = [value_of(name, values) for name in names]
                if self.form == "ragged":
                    return Ragged(found[0], values.get(offsets_key(names[0])))
                return FORMS[self.form](found if self.form else found[0])
            if spelling in operator.attributes:
                return FORMS[self.form](_resolved(operator.attributes[spelling], values))
        return None


def _resolved(value: Any, values: Values) -> Any:
    if isinstance(value, list):
        return [_resolved(item, values) for item in value]
    return value_of(value.name, values) if isinstance(value, Reference) else value


@dataclass
class _Declaration:
    signature: str
    function: Callable[..., Any]

    @cached_property
    def entries(self) -> list[tuple[_Entry, Any]]:
        """Each with the value that it has where a file leaves it out."""
        operands, _, attributes = self.signature.partition("->")[0].partition(";")
        written = [f"{place}|{text}" for place, text in enumerate(_items(operands))]
        parts = [text.partition(":") for text in written + _items(attributes)]
        parameters = inspect.signature(self.function).parameters.values()
        defaults = chain(
            (None if x.default is x.empty else x.default for x in parameters), repeat(None)
        )
        return [
            (_Entry(spellings.split("|"), form), default)
            for (spellings, _, form), default in zip(parts, defaults, strict=False)
        ]

    @cached_property
    def known(self) -> set[str]:
        return {spelling for entry, _ in self.entries for spelling in entry.spellings}

    @cached_property
    def results(self) -> list[str]:
        return _items(self.signature.partition("->")[2]) or ["Out"]

    def __call__(self, operator: Operator, values: Values, run_block: RunBlock) -> None:
        self._refuse_the_unread(operator)
        arguments = [
            default if (given := entry.read(operator, values)) is None else given
            for entry, default in self.entries
        ]
        result = self.function(*arguments)
        is_several = isinstance(result, tuple) and not isinstance(result, Ragged)
        results = result if is_several else (result,)
        stored = dict.fromkeys(edited_variable(operator), results[0])
        for place, (slot, value) in enumerate(zip(self.results, results, strict=False)):
            position, _, slot = slot.rpartition("|")
            names = operator.outputs.get(slot.rstrip("*"), [])
            if not (names and slot.endswith("*")):
                names = names or operator.outputs.get(position or str(place), [])
                value = [value] * len(names)
            if len(names) != len(value):
                raise ModelError(
                    f"has {len(value)} results for {len(names)} variables. The program is damaged; "
                    "export it again."
                )
            stored |= {name: x for name, x in zip(names, value, strict=True) if x is not None}
        store(stored, values, _first_ragged(operator, values))

    def _refuse_the_unread(self, operator: Operator) -> None:
        unread = [f"the input {slot}" for slot in operator.inputs if slot not in self.known]
        unread += [
            f"{name}={value!r}"
            for name, value in operator.attributes.items()
            if name not in self.known and not is_hint(name, value)
        ]
        if unread:
            raise unhonoured(", ".join(unread))


def unhonoured(what: str) -> UnsupportedError:
    return UnsupportedError(f"cannot be run with {what}. Export the model without that.")


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _first_ragged(operator: Operator, values: Values) -> Ragged | None:
    names = (name for _, listed in sorted(operator.inputs.items()) for name in listed)
    name = next((name for name in names if offsets_key(name) in values), None)
    return None if name is None else Ragged(values[name], values[offsets_key(name)])


def store(results: dict[str, Any], values: Values, source: Ragged | None = None) -> None:
    """A result that has a row for each of `source`'s is cut into the same sequences."""
    for name, value in results.items():
        offsets = None
        if isinstance(value, Ragged):
            value, offsets = value
        elif source and isinstance(value, Tensor) and value.ndim:
            offsets = source.offsets if identical(value.shape[0], source.rows.shape[0]) else None
        values[name] = value
        if offsets is None:
            values.pop(offsets_key(name), None)
        else:
            values[offsets_key(name)] = offsets
