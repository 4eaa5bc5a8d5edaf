"""Loads libraries and kernels once for all pools of workers, which fork from here."""

import warnings

from tests.test_parallel import MODELS, fit

with warnings.catch_warnings(action="ignore"):
    for case in MODELS:
        fit(case, n_jobs=1)
