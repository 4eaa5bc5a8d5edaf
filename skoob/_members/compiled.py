"""Members that are skoob's own trees."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._bags import Bags
from .._base import shallow_copy
from .._data import Schema, Table, TrainingSet
from .._storage import require, stored
from .._tree.estimators import BaseTree, require_match
from .._tree.learner import Grower
from .._tree.nodes import Trees, join_trees
from .interface import Routes


@stored("compiled members")
@dataclass(frozen=True, eq=False)
class CompiledMembers:
    """Trees in shared arrays. `blank` has their arguments and classes, but no tree."""

    trees: Trees
    schema: Schema
    blank: BaseTree

    @property
    def compiled(self) -> bool:
        return True

    @property
    def n_outputs(self) -> int:
        return self.trees.n_outputs

    def __len__(self) -> int:
        return len(self.trees)

    def select(self, start: int, stop: int) -> "CompiledMembers":
        return replace(self, trees=self.trees.select(start, stop))

    def estimators(self) -> list[Any]:
        fitted = [shallow_copy(self.blank) for _ in range(len(self))]
        for position, tree in enumerate(fitted):
            tree._trees = self.trees.select(position, position + 1)
            tree._schema, tree._is_fitted = self.schema, True
        return fitted

    def routes(self, table: Table) -> Routes:
        if table.schema is not self.schema:
            require_match(self.trees, table.schema)
        return Routes(self.trees, table.values, table.has_missing)

    def predict(
        self, member: int, X: Any, rows: np.ndarray | None = None
    ) -> np.ndarray:
        return self.select(member, member + 1).estimators()[0]._outputs(X)

    def check(self) -> None:
        require_match(self.trees, self.schema)
        n_outputs = len(getattr(self.blank, "classes_", [None]))
        require(self.n_outputs == n_outputs, "its trees have other classes")


@dataclass(frozen=True, eq=False)
class TreeLearner:
    """Grows a batch of trees in one kernel call."""

    grower: Grower
    blank: BaseTree

    @property
    def compiled(self) -> bool:
        return True

    @property
    def cells_per_row(self) -> int:
        return self.grower.limits.max_features

    def fit(self, data: TrainingSet, bags: Bags) -> CompiledMembers:
        trees = self.grower.grow(data, bags)
        return CompiledMembers(trees, data.table.schema, self.blank)

    def join(self, parts: list[CompiledMembers]) -> CompiledMembers:
        return replace(parts[0], trees=join_trees([part.trees for part in parts]))
