"""Plans that decide which rows may inform which: in bags, folds and resamples."""

from .folds import CrossFitted, Folds, cross_fit
from .in_time import InTime, plan_in_time
from .plan import BagPlan, Bags
from .resampling import Exchangeable, plan_resampling

__all__ = [
    "BagPlan",
    "Bags",
    "CrossFitted",
    "Exchangeable",
    "Folds",
    "InTime",
    "cross_fit",
    "plan_in_time",
    "plan_resampling",
]
