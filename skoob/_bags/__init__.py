"""Plans that decide which rows may inform which: in bags, folds and resamples."""

from .folds import CrossFitted, Folds, cross_fit
from .plan import BagPlan, Bags
from .resampling import Exchangeable, plan_resampling

__all__ = [
    "BagPlan",
    "Bags",
    "CrossFitted",
    "Exchangeable",
    "Folds",
    "cross_fit",
    "plan_resampling",
]
