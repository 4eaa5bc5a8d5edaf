"""Rewrites the state of an estimator saved in format 1 as format 2."""

import numpy as np
from scipy.stats import false_discovery_control

from .state import TAG_KEY, State

# Fields that a part did not have, and what it did without them.
_NEW_FIELDS: dict[str, State] = {
    "strata": {"distinct": None},
    "under-sampling": {"by_copies": None},
    "under-bagged members": {"groups": None},
    "decision": {"positive": 1},  # The second class was always the positive one.
}
_CRITERIA = {"gini": 0, "entropy": 1, "log_loss": 1, "squared_error": 2}


def upgrade_part(part: State) -> State:
    tag = part[TAG_KEY]
    part = part | _NEW_FIELDS.get(tag, {})
    if tag == "schema":  # It cannot know how often to expect new levels.
        part["unseen_rates"] = [1.0] * len(part["positions"])
    elif tag == "compiled members":
        trees = part["trees"] | {"criterion": _CRITERIA[part["blank"].criterion]}
        return {TAG_KEY: "tree members", "trees": trees, "blank": part["blank"]}
    elif tag == "estimator members" and part["classes"] is None:
        part["classes"] = np.empty(0)
    return part


def upgrade_estimator(state: State) -> None:
    """Change a state whose parts are upgraded already."""
    if "minority_fraction" in state:
        state["pos_label"] = None
    if "_trees" in state:
        state["_trees"]["criterion"] = _CRITERIA.get(state["criterion"], 0)
    if "_plan" in state or "_history" in state:
        _upgrade_scored_rows(state)
    if "_plan" in state:
        _upgrade_ensemble(state)
    _upgrade_trees(state)
    if "_history" in state:
        _upgrade_tracker(state)
    if "best_estimator_" in state:
        state["_positive"] = 1
    if "feature_groups" in state:
        _upgrade_selector(state)
    if "noise_rate_" in state:
        _upgrade_scorer(state)


def _upgrade_trees(state: State) -> None:
    """Supply the trees' new arguments, and tell members their columns' names."""
    new = {"splitter": "best", "monotonic_cst": None}
    if "max_bins" in state:
        state.update(new)
    # A warm start must notice if they change.
    known = (state.get("_provenance") or {}).get("arguments", {})
    for name in [name for name in known if name.endswith("max_bins")]:
        owner = name.removesuffix("max_bins")
        known.update({owner + key: repr(value) for key, value in new.items()})
    names = state.keys() & {"feature_names_in_", "_column_labels"}
    for part in state.get("_ensemble", {}).get("parts", ()):
        if "blank" in part:
            vars(part["blank"]).update({name: state[name] for name in names})
            part["blank"]._is_member = True


def _upgrade_selector(state: State) -> None:
    state["conditional"] = False
    if state["threshold"] == "auto":
        state["threshold"] = "significant"
    if "pvalues_" in state:
        pvalues, name = state["pvalues_"], state["scoring"]
        state["qvalues_"] = false_discovery_control(np.nan_to_num(pvalues, nan=1))
        state["importances_margin_"] = np.full(len(pvalues), np.nan)
        state["_fewest_kept"], state["_marginal_pvalues"] = 2, np.ones(len(pvalues))
        if name is None:
            classifies = "class_importances_" in state
            name = "balanced_accuracy" if classifies else "neg_mean_squared_error"
        state["_metric_name"] = name if isinstance(name, str) else None


def _upgrade_scored_rows(state: State) -> None:
    state["_scored_rows"] = None  # The labels were not kept; the next fit keeps them.


def _upgrade_ensemble(state: State) -> None:
    by_votes: State = {
        "curves": [],
        "cut": None,
        "by_votes": False,
        "positive": 1,
    }
    final = state.pop("_decision", {TAG_KEY: "decision", **by_votes})
    state["_ensemble"] = {
        TAG_KEY: "ensemble",
        "parts": state.pop("_parts"),
        "bags": state.pop("_plan"),
        "schema": state.pop("_schema"),
        "decisions": {
            TAG_KEY: "fold decisions",
            "final": final,
            "by_fold": [],
            "folds": None,
        },
    }
    state["_provenance"]["encoded"] = state["_ensemble"]["schema"] is not None
    state["_pool"] = None
    if "_oob_decisions" in state:
        del state["_oob_decisions"]
        labels = state["classes_"].tolist()
        state["pos_label_"] = labels[1] if len(labels) == 2 else None


def _upgrade_scorer(state: State) -> None:
    state["noise_rate_range_"] = 0.0, 1.0  # It kept no votes to narrow this by.


def _upgrade_tracker(state: State) -> None:
    del state["_history"]
    known, ensemble = state["_provenance"], state["estimator_"]
    state["_scoring"] = known and {"scoring": known["arguments"].pop("scoring")}
    state["_provenance"] = (
        known | {"encoded": False} if known and known["data"] else None
    )
    state["_pool"] = None
    # An ensemble that the tracker made must pass for today's default. It keeps its
    # bags.
    given = [] if state["estimator"] is None else state["estimator"].get_params()
    chosen = any(name.endswith("stratify") for name in given)
    if known and not chosen and hasattr(ensemble, "stratify"):
        ensemble.stratify = "auto"
        ensemble._provenance.arguments.pop("stratify")
