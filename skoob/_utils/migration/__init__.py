"""Brings a saved estimator up to date, one format at a time.

Each step upgrades the tagged parts, and then the estimator's own attributes. Estimators
inside the state have been loaded, and so migrated, already.
"""

from . import from_1, from_2
from .state import TAG_KEY, State

__all__ = ["TAG_KEY", "UPGRADES", "State"]

UPGRADES = [(step.upgrade_part, step.upgrade_estimator) for step in (from_1, from_2)]
