"""The third box: one interface to members of any kind."""

from .interface import Batch, Learner, Members, Routes, add_predictions
from .learners import make_learner
from .votes import Votes, vote

__all__ = [
    "Batch",
    "Learner",
    "Members",
    "Routes",
    "Votes",
    "add_predictions",
    "make_learner",
    "vote",
]
