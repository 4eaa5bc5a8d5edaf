"""Runs `tests.fuzzing` with Numba's bounds checks on."""

import os
import subprocess
import sys
from pathlib import Path


def test_odd_input_gets_a_result_or_a_clear_error(tmp_path):
    # A cache of its own: Numba would reuse kernels compiled without the checks.
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing"],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **checked},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert run.returncode == 0, run.stdout + run.stderr
