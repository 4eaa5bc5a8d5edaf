"""What each constructor argument may be, and the error when it is something else."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator


class Rule(NamedTuple):
    """One kind of value that an argument accepts."""

    description: str
    accepts: Callable[[Any], bool]


type Rules = Mapping[str, tuple[Rule, ...]]


def integer(low: int, high: int = 2**63 - 1) -> Rule:
    return Rule(
        f"an integer from {low}" + (f" to {high}" if high < 2**63 - 1 else " up"),
        lambda value: (
            isinstance(value, numbers.Integral)
            and not isinstance(value, bool)
            and low <= int(value) <= high
        ),
    )


def number(low: float = -math.inf, high: float = math.inf) -> Rule:
    return Rule(
        f"a number from {low} to {high}",
        lambda value: (
            isinstance(value, numbers.Real)
            and not isinstance(value, bool)
            and low <= float(value) <= high
        ),
    )


def one_of(*names: str) -> Rule:
    return Rule(
        " or ".join(map(repr, names)),
        lambda value: isinstance(value, str) and value in names,
    )


def instance(description: str, *types: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, types))


def having(description: str, *methods: str) -> Rule:
    return Rule(
        description,
        lambda value: (
            not isinstance(value, type)
            and all(hasattr(value, method) for method in methods)
        ),
    )


def is_several(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | dict)


def _names_scorers(scoring: Any) -> bool:
    if not (is_several(scoring) and scoring):
        return False
    scorers = scoring.values() if isinstance(scoring, dict) else ()
    return all(isinstance(name, str) for name in scoring) and all(
        isinstance(scorer, str) or callable(scorer) for scorer in scorers
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = instance("True or False", bool, np.bool_)
CALLABLE = Rule("a callable", callable)
ESTIMATOR = having("an estimator instance", "fit", "get_params")
FRACTION = Rule(
    "a float above 0 and up to 1",
    lambda value: isinstance(value, float | np.floating) and bool(0 < value <= 1),
)
LEVEL = Rule(
    "a number above 0 and below 1, such as 0.9",
    lambda value: isinstance(value, numbers.Real) and bool(0 < float(value) < 1),
)
POSITIVE_FLOAT = Rule(
    "a float above 0",
    lambda value: isinstance(value, float | np.floating) and bool(0 < value < math.inf),
)
SCORER = (NONE, instance("a scorer's name", str), CALLABLE)
SCORERS = (*SCORER, Rule("a list of names, or a dict of scorers", _names_scorers))
MEMBER_COUNT = integer(1, 1_000_000)

# The arguments that mean the same on every estimator.
COMMON: Rules = {
    "n_jobs": (NONE, integer(1, 2**31 - 1), integer(-(2**31), -1)),
    "random_state": (
        NONE,
        integer(0, 2**32 - 1),
        instance("a RandomState", np.random.RandomState),
    ),
    "verbose": (BOOLEAN, integer(0)),
    "warm_start": (BOOLEAN,),
}


def check_argument(owner: str, name: str, value: Any, *rules: Rule) -> None:
    """Raise a ValueError unless one of the rules accepts the value."""
    if not any(rule.accepts(value) for rule in rules):
        allowed = ", or ".join(rule.description for rule in rules)
        raise ValueError(
            f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r}."
        )


def check_arguments(estimator: BaseEstimator, rules: Rules) -> None:
    """Check each of the estimator's arguments that has a rule."""
    for name, allowed in {**COMMON, **rules}.items():
        if name in vars(estimator):
            owner = type(estimator).__name__
            check_argument(owner, name, getattr(estimator, name), *allowed)
