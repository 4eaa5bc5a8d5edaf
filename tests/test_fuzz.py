"""Runs `tests.fuzzing` with Numba's bounds checks on."""

import os
import subprocess
import sys
from pathlib import Path


def test_odd_input_gets_a_result_or_a_clear_error():
    # On tables this small, optimising the kernels would take longer than it saves.
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    run = subprocess.run(
        [sys.executable, "-m", "tests.fuzzing"],
        cwd=Path(__file__).parents[1],
        env={**os.environ, **checked},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert run.returncode == 0, run.stdout + run.stderr
