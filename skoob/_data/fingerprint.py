"""Digests of training data and arguments, to tell later whether they changed."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._utils.storage import stored
from .._utils.types import Params
from .copies import row_hashes
from .table import is_dataframe, list_columns
from .training_set import TrainingSet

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
        cls,
        estimator: BaseEstimator,
        ignored: Iterable[str],
        data: TrainingSet,
        *,
        encoded: bool,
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
        self, estimator: BaseEstimator, ignored: Iterable[str], data: TrainingSet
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
    arguments: Params, ignored: Iterable[str] = ()
) -> dict[str, str]:
    """Describe each argument that shapes a fit, in text that outlives the process.

    A function is known by its name alone.
    """
    return {
        name: _describe(value)
        for name, value in arguments.items()
        if name not in ignored and name.rpartition("__")[2] not in ("n_jobs", "verbose")
    }


def changed_keys(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """List the digests or descriptions of an earlier fit that are now different.

    Arguments that a library has gained since then do not count.
    """
    return [key for key in before if _differ(before[key], after.get(key, ""))]


def _differ(before: str, after: str) -> bool:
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
