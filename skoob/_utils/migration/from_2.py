"""Rewrites the state of an estimator saved in format 2 as format 3."""

import hashlib
import re

import numpy as np

from .state import TAG_KEY, State

# Fields that a part did not have, and what it did without them.
_NEW_FIELDS: dict[str, State] = {
    "trees": {"covers": np.empty(0, dtype=np.float32)},
    "decision": {"smoothing": 0.1},
    "decision by costs": {"smoothing": 0.1},
    "conformal scales": {"reads_means": True},
    "ensemble": {"judges": None},
    "fold decisions": {"in_time": False},
    "provenance": {"weights": None, "groups": None},
    "scored rows": {"cases": None, "time_facts": {}},
}
_NO_GROUPS = hashlib.sha256(b"None").hexdigest()


def upgrade_part(part: State) -> State:
    tag = part[TAG_KEY]
    part = part | _NEW_FIELDS.get(tag, {})
    if tag == "provenance":
        part["arguments"] = _without_code(part["arguments"])
    elif tag == "ensemble" and part["bags"][TAG_KEY] == "holding-out":
        for members in part["parts"]:
            members[TAG_KEY] = "counted tree members"
    elif tag == "conformal rows":
        folds = {"of_row": part["folds"], "count": int(part["folds"].max()) + 1}
        part["folds"] = {TAG_KEY: "folds", "ordered": False, **folds}
    return part


def upgrade_estimator(state: State) -> None:
    if "_ensemble" in state:
        _recover_weights_and_groups(state)
        state |= {"time": None, "horizon": None}
        state["_provenance"]["arguments"] |= {"time": "None", "horizon": "None"}
    if "oob_intervals_" in state or "oob_sets_" in state:
        state |= {"_last_time": None, "_later": None}
    if "_quantiles" in state:
        _put_on_own_scale(state["_quantiles"], state["_scales"])
    if state.get("_scoring"):
        state["_scoring"] = _without_code(state["_scoring"])


def _put_on_own_scale(quantiles: State, guesses: State) -> None:
    """Errors were judged on the target's own scale, by guesses that had a slope."""
    slope, share = guesses.pop("slope") or 1e-100, quantiles.pop("share")
    guesses["floor"] /= slope
    quantiles["mix"] = slope * np.array([1 - share, share])
    quantiles["floor"] = 0.0
    quantiles["scale"] = {
        TAG_KEY: "target scale",
        **dict.fromkeys(["values", "scores", "radii"], np.zeros(1)),
        "limits": np.array([quantiles.pop("least"), quantiles.pop("greatest")]),
    }


def _without_code(descriptions: dict[str, str]) -> dict[str, str]:
    """Drop the digests of bytecode that followed the names of functions."""
    return {
        name: re.sub(r" <code \S+ \w+>", "", text)
        for name, text in descriptions.items()
    }


def _recover_weights_and_groups(state: State) -> None:
    """Weights were kept only with a score, and groups in the plan of the bags."""
    known, plan = state["_provenance"], state["_ensemble"]["bags"]
    known["weights"] = (state["_scored_rows"] or {}).get("weights")
    if known["data"]["groups"] != _NO_GROUPS:
        known["groups"] = (plan.get("by_group") or plan)["groups"]
