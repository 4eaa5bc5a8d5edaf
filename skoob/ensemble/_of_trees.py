"""What an ensemble can do if its members are skoob's trees."""

import numpy as np

from .._core.decision import Decision
from .._core.members import TreeMembers
from .._data import Schema
from .._engine.routes.routing import find_leaves
from .._engine.trees.nodes import Trees
from .._utils.types import TableLike
from ..tree._model import TreeModelMixin, if_trees


class TreeEnsembleMixin(TreeModelMixin):
    """For a `BaseEnsemble`; with other members, these attributes do not exist."""

    def _tree_members(self) -> list[TreeMembers]:
        self._require_fit()
        if self._ensemble.schema is None:
            raise AttributeError("This needs members that are skoob's trees.")
        return self._ensemble.parts

    def _fitted_trees(self) -> tuple[list[Trees], Schema, Decision]:
        parts = [part.trees for part in self._tree_members()]
        return parts, self._ensemble.schema, self._ensemble.decisions.final

    @if_trees
    def apply(self, X: TableLike) -> np.ndarray:
        """Return the leaf that each row ends in, with one column per tree."""
        return np.concatenate(list(map(find_leaves, self._routes(X)))).T
