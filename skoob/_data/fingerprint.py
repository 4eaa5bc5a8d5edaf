"""Digests of training data and arguments, to tell later whether they changed."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.storage import stored
from .copies import row_hashes
from .table import is_dataframe, list_columns
from .training_set import TrainingSet

# Bytecode can be compared only with that of the same Python.
_CODE_MARK = f" <code {sys.implementation.cache_tag} "
_ANY_CODE = re.compile(r" <code \S+ \w+>")
_LIBRARIES = tuple(map(sysconfig.get_path, ["stdlib", "purelib", "platlib"]))
_UNSET = CellType()
_OR = "\t"  # Joins digests of the same values; no `repr` of a string holds one.


@stored("provenance")
@dataclass(frozen=True, eq=False)
class Provenance:
    """What an ensemble was grown from: digests, and the weights and groups whole."""

    arguments: dict[str, str]
    data: dict[str, str]
    encoded: bool  # whether the members read `Table.values`, and not `X` itself
    weights: np.ndarray | None
    groups: np.ndarray | None

    @classmethod
    def of(
        cls, estimator: Any, ignored: Iterable[str], data: TrainingSet, *, encoded: bool
    ) -> Provenance:
        arguments = describe_arguments(estimator.get_params(), ignored)
        digests = _digest_data(data, encoded)
        return cls(arguments, digests, encoded, data.weights, data.given_groups)

    def changed_data(self, data: TrainingSet) -> list[str]:
        """Name the arguments of `fit` that differ."""
        try:
            return changed_keys(self.data, _digest_data(data, self.encoded))
        except ValueError:  # The fitted schema cannot read this table.
            return ["X"]

    def require_same(
        self, estimator: Any, ignored: Iterable[str], data: TrainingSet
    ) -> None:
        """Refuse a warm start whose new members would not belong with the old."""
        now = describe_arguments(estimator.get_params(), ignored)
        refuse_changed(changed_keys(self.arguments, now))
        if changed := self.changed_data(data):
            why = (
                f" ({', '.join(changed)}), so the earlier bags no longer match its rows"
            )
            refuse_changed(["the data"], why)


def refuse_changed(names: list[str], why: str = "") -> None:
    if names:
        raise ValueError(
            f"Cannot warm-start: {', '.join(names)} changed since the last fit{why}. "
            "Restore it, or set warm_start=False to start afresh."
        )


def _digest_data(data: TrainingSet, encoded: bool) -> dict[str, str]:
    table = data.table
    # Rounded, since rescaling the same weights can change their last bits.
    weights = None if data.weights is None else data.weights.astype(np.float32)
    return {
        "X": _digest(row_hashes(table), table.schema.levels)
        if encoded
        else table.derive("digest", lambda: _digest(*_raw_parts(table.raw))),
        "y": _digest(data.y, data.target.classes.tolist() or None),
        "sample_weight": _digest(weights),
        "groups": _digest(data.given_groups),
    }


def describe_arguments(
    arguments: dict[str, Any], ignored: Iterable[str] = ()
) -> dict[str, str]:
    """Describe each argument that shapes a fit, in text that outlives the process."""
    return {
        name: _describe(value) + _describe_code(value)
        for name, value in arguments.items()
        if name not in ignored and name.rpartition("__")[2] not in ("n_jobs", "verbose")
    }


def changed_keys(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """List the digests or descriptions of an earlier fit that are now different.

    Arguments that a library has gained since then do not count.
    """
    return [key for key in before if _differ(before[key], after.get(key, ""))]


def _differ(before: str, after: str) -> bool:
    if _CODE_MARK not in before:
        before, after = _ANY_CODE.sub("", before), _ANY_CODE.sub("", after)
    return set(before.split(_OR)).isdisjoint(after.split(_OR))


def _raw_parts(X: Any) -> list[Any]:
    if sparse.issparse(X):
        X = X.tocsr().sorted_indices()
        return [X.shape, X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data]
    if is_dataframe(X):
        return [column.to_numpy() for column in list_columns(X)]
    if hasattr(X, "shape"):
        return [np.asarray(X)]
    return list(X)  # Row by row: the text of a long array leaves most of it out.


def _digest(*parts: Any) -> str:
    """Digest `np.str_('a')` also as `'a'`, which models saved under NumPy 1 did."""
    printed = list(map(_as_bytes, parts))
    spellings = [printed]
    if any(isinstance(part, bytes) and b"np." in part for part in printed):
        with np.printoptions(legacy="1.25"):
            spellings.append(list(map(_as_bytes, parts)))
    digests = []
    for spelling in spellings:
        digest = hashlib.sha256()
        for part in spelling:
            digest.update(part)
        digests.append(digest.hexdigest())
    return _OR.join(digests)


def _as_bytes(part: Any) -> bytes | memoryview:
    if not isinstance(part, np.ndarray):
        return repr(part).encode()
    if part.dtype.kind in "biuf":
        return np.ascontiguousarray(part).data
    return repr(part.tolist()).encode()


def _describe(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, np.ndarray):
        return _digest(value).partition(_OR)[0]
    if isinstance(value, dict):
        return str(sorted(map(_describe, value.items())))
    if isinstance(value, list | tuple):
        return str([_describe(item) for item in value])
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    # An estimator's arguments are listed separately; an address would not last.
    text = "" if hasattr(value, "get_params") else repr(value)
    return type(value).__name__ + ("" if " at 0x" in text else text)


def _describe_code(value: Any) -> str:
    """Tell apart functions that share a name, as all lambdas do."""
    inside = list(_list_insides(value, ()))
    return f"{_CODE_MARK}{_digest(inside)[:16]}>" if inside else ""


def _list_insides(value: Any, outer: tuple[int, ...]) -> Iterator[str]:
    """Describe what `_describe` cannot see: code, and the values bound to it."""
    if id(value) in outer or isinstance(value, type) or hasattr(value, "get_params"):
        return
    within = (*outer, id(value))
    parts: Any = ()
    if isinstance(value, FunctionType):
        # A library's function is known by its name, so that an upgrade changes nothing.
        code = value.__code__
        if "<" in value.__qualname__ or not code.co_filename.startswith(_LIBRARIES):
            cells = [c.cell_contents for c in value.__closure__ or () if c != _UNSET]
            parts = [code, value.__defaults__, value.__kwdefaults__, *cells]
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_names, *value.co_consts]
    elif isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        inner = (text for item in items for text in _list_insides(item, within))
        yield from sorted(inner) if isinstance(value, dict) else inner
    elif hasattr(value, "__wrapped__"):  # The wrapper may hold a cache, which grows.
        parts = [value.__wrapped__]
    elif callable(value):  # such as a scorer
        parts = [item for _, item in sorted(getattr(value, "__dict__", {}).items())]
    for part in parts:
        is_set = isinstance(part, set | frozenset)  # Its order varies by process.
        yield _describe(sorted(map(_describe, part)) if is_set else part)
        yield from _list_insides(part, within)
