"""Rewrites the state of an estimator saved in format 2 as format 3."""

import hashlib

import numpy as np

from .state import TAG_KEY, State

# Fields that a part did not have, and what it did without them.
_NEW_FIELDS: dict[str, State] = {
    "trees": {"covers": np.empty(0, dtype=np.float32)},
    "decision": {"smoothing": 0.1},
    "decision by costs": {"smoothing": 0.1},
    "provenance": {"weights": None, "groups": None},
    "scored rows": {"cases": None},
}
_NO_GROUPS = hashlib.sha256(b"None").hexdigest()


def upgrade_part(part: State) -> State:
    return part | _NEW_FIELDS.get(part[TAG_KEY], {})


def upgrade_estimator(state: State) -> None:
    if "_ensemble" in state:
        _recover_weights_and_groups(state)


def _recover_weights_and_groups(state: State) -> None:
    """Weights were kept only with a score, and groups in the plan of the bags."""
    known, plan = state["_provenance"], state["_ensemble"]["bags"]
    known["weights"] = (state["_scored_rows"] or {}).get("weights")
    if known["data"]["groups"] != _NO_GROUPS:
        known["groups"] = (plan.get("by_group") or plan)["groups"]
