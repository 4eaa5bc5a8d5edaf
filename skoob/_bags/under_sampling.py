"""How many rows of each class a bag takes, and which."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._data import TrainingSet
from .._utils.arguments import number
from .._utils.random import member_seeds, substream
from .._utils.storage import stored
from .._utils.types import Label, Strategy
from .plan import Bags
from .resampling import Exchangeable, Resampling, plan_resampling
from .strata import Strata, sort_into_strata, stratify_groups

ONLY_ROW = "Every bag holds a class's only row. Collect more, or merge the class."
ONLY_GROUP = (
    "Every bag holds every class, so a class's only group is always drawn. Collect "
    "another group of it."
)


@stored("under-sampling")
@dataclass(frozen=True, eq=False)
class UnderSampling(Exchangeable):
    """Draws from each class; with groups, from the rows of groups drawn first."""

    seed: int
    classes: Strata
    by_group: Resampling | None
    # By class: how often a drawn row is repeated, for members that take no weights.
    repeats: np.ndarray
    # By class: whether its rows are judged by a member's own trees, though in its bag.
    judged_inside: np.ndarray
    # Takes the place of the draw from `classes`, if rows have copies.
    by_copies: Resampling | None = None

    @property
    def share(self) -> float:
        return self.classes.share

    def draw(self, start: int, stop: int) -> Bags:
        seeds = member_seeds(self.seed, start, stop)
        if self.by_copies is not None:
            counts, out_of_bag, _ = self.by_copies.draw(start, stop)
        elif self.by_group is None:
            counts = self.classes.draw(seeds)
            out_of_bag = counts == 0
        else:
            counts, out_of_bag, _ = self.by_group.draw(start, stop)
            for member in range(len(seeds)):
                own_seed = substream(seeds[member : member + 1], purpose=3)
                self._add_missing_classes(out_of_bag[member], int(own_seed[0]))
                counts[member] = self._within(~out_of_bag[member]).draw(own_seed)[0]
            # A group that was drawn may have lost all its rows to under-sampling.
            out_of_bag = (
                Bags(counts, counts == 0, seeds)
                .by_groups(self.by_group.groups)
                .out_of_bag
            )
        for label in np.flatnonzero(self.repeats > 1).tolist():
            counts[:, self._rows_of(label)] *= self.repeats[label]
        for label in np.flatnonzero(self.judged_inside).tolist():
            out_of_bag[:, self._rows_of(label)] = True
        return Bags(counts, out_of_bag, seeds)

    def explain_uncovered(self, data: TrainingSet, uncovered: np.ndarray) -> str | None:
        available, labels = np.diff(self.classes.starts), data.y[uncovered]
        whole = (self.classes.sizes == available) & ~self.judged_inside
        if self.by_group is not None:
            groups: Any = self.by_group.groups
            if self.by_group.strata.sizes.sum() == len(self.by_group.strata.units):
                return "Every bag draws every group: set minority_fraction below 1."
            pairs = np.unique(np.column_stack([data.y, groups]), axis=0)
            if (np.bincount(pairs[:, 0]) == 1).any():
                return ONLY_GROUP
        elif (available[labels] == 1).all():
            return ONLY_ROW
        elif not self.classes.replace and whole[labels].any():
            return (
                "Every bag holds the whole class, and the member has no bags of its "
                "own to judge it by. Set minority_fraction below 1, ask "
                "sampling_strategy for fewer rows, or use a forest as the member."
            )
        return None

    def _rows_of(self, label: int) -> np.ndarray:
        return self.classes.units[slice(*self.classes.starts[label : label + 2])]

    def _add_missing_classes(self, out_of_bag: np.ndarray, seed: int) -> None:
        """Take in one more group for each class that the drawn groups lack."""
        assert self.by_group is not None
        groups = self.by_group.groups
        assert groups is not None
        for label in np.flatnonzero(self.classes.sizes).tolist():
            rows = self._rows_of(label)
            if out_of_bag[rows].all():
                out_of_bag[groups == groups[rows[seed % len(rows)]]] = False

    def _within(self, allowed: np.ndarray) -> Strata:
        """Return the draw by class among the allowed rows."""
        strata = self.classes
        kept = allowed[strata.units]
        starts = np.append(0, np.cumsum(kept))[strata.starts]
        available, sizes = np.diff(starts), strata.sizes
        if len(sizes) == 2 and sizes.all():  # Keep the ratio, however many came along.
            sizes = np.maximum(sizes * (available / sizes).min(), 1).round()
        sizes = np.minimum(sizes, available).astype(np.int64)
        return Strata(strata.n_units, strata.units[kept], starts, sizes, strata.replace)


def class_sizes(data: TrainingSet) -> np.ndarray:
    """Count each class's rows of positive weight."""
    y = data.y if data.weights is None else data.y[data.weights > 0]
    return np.bincount(y, minlength=data.n_outputs)


def bag_sizes(
    data: TrainingSet, strategy: Strategy, fraction: float, has_sampler: bool
) -> np.ndarray:
    """Return how many rows of each class a bag takes."""
    available = class_sizes(data)
    present = available[available > 0]
    named: dict[int, int] = {}
    if strategy != "auto":
        named = _resolve(strategy, data)
        targets = np.array([named.get(c, size) for c, size in enumerate(available)])
    elif has_sampler:
        targets = available
    else:
        cap = present.min() if len(present) < 3 else int(np.median(present))
        targets = np.minimum(available, cap)
    sizes = take_share(fraction, targets, available)
    if not isinstance(strategy, str | Real):  # Counts that the user gave are exact.
        sizes[list(named)] = list(named.values())
    return sizes


def take_share(
    share: float | np.ndarray, sizes: np.ndarray, available: np.ndarray
) -> np.ndarray:
    """Return a share of `sizes`, rounded down, but one at least of what there is."""
    return np.maximum(np.floor(share * sizes + 1e-9), available > 0).astype(int)


def _resolve(strategy: Strategy, data: TrainingSet) -> dict[int, int]:
    """Return the counts by class position, as imbalanced-learn reads a strategy."""
    if callable(strategy):
        strategy = dict(strategy(data.target.labels[data.row_weights > 0]))
    available = class_sizes(data)
    if isinstance(strategy, dict):
        return _read_counts(strategy, data.target.classes.tolist(), available)
    present = np.flatnonzero(available).tolist()
    minority, majority = (pick(present, key=available.item) for pick in (min, max))
    count = available.item(minority)
    if not isinstance(strategy, str):
        count = _majority_count(strategy, available[present])
        strategy = "not minority"
    spared = {
        "majority": set(present) - {majority},
        "not minority": {minority},
        "not majority": {majority},
        "all": set(),
    }[strategy]
    return {label: count for label in present if label not in spared}


def _majority_count(ratio: float, sizes: np.ndarray) -> int:
    """Return the majority's size at this ratio of the minority to it."""
    if len(sizes) > 2:
        raise ValueError(
            f"sampling_strategy={ratio} is a ratio of two classes, but y has "
            f"{len(sizes)}. Give a dict of counts by class."
        )
    if (count := int(sizes.min() / ratio)) > sizes.max():
        raise ValueError(
            f"sampling_strategy={ratio} asks for {count:,} rows of the majority, which "
            f"has {sizes.max():,}. Raise the ratio."
        )
    return count


def _read_counts(
    counts: Mapping[Label, float], labels: list[Label], available: np.ndarray
) -> dict[int, int]:
    for label, count in counts.items():
        if label not in labels or not (size := available[labels.index(label)]):
            raise ValueError(
                f"sampling_strategy names {label!r}, which is not present in y. Use "
                f"the labels {reprlib.repr(labels)}."
            )
        if not (number(1, size).accepts(count) and count == int(count)):
            raise ValueError(
                f"sampling_strategy asks for {count} rows of class {label!r}. Every "
                f"bag holds every class: ask for a whole number from 1 to its {size:,}."
            )
    return {labels.index(label): int(count) for label, count in counts.items()}


def plan_under_sampling(
    data: TrainingSet,
    seed: int,
    sizes: np.ndarray,
    *,
    fraction: float,
    replace: bool,
    repeats: np.ndarray,
    members_have_bags: bool,
) -> UnderSampling:
    """Plan bags of `sizes` rows by class, from `fraction` of the groups if any."""
    labels = data.y if data.weights is None else np.where(data.weights > 0, data.y, -1)
    classes = sort_into_strata(labels, sizes, replace)
    by_group = by_copies = None
    if data.given_groups is not None:
        by_group = plan_resampling(
            data, seed, replace=False, max_samples=float(fraction), stratify=True
        )
    elif data.groups is not None:
        stratum_of = stratify_groups(data.groups, labels)
        n_units = np.bincount(stratum_of + 1, minlength=len(sizes) + 1)[1:]
        shares = sizes / np.maximum(np.diff(classes.starts), 1)
        drawn = take_share(shares, n_units, n_units)
        strata = sort_into_strata(stratum_of, drawn, replace)
        by_copies = Resampling(seed, strata, data.groups, labels >= 0)
    # Copies of a row, or its group, could sit in the inner bag that leaves it out.
    usable = members_have_bags and not replace and by_group is None
    whole = (sizes == np.diff(classes.starts)) & (repeats == 1)
    return UnderSampling(seed, classes, by_group, repeats, whole & usable, by_copies)
