"""ranger and randomForest: hands the data to forest.R as raw doubles."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ..timing import PATIENCE, REPEATS, Unsupported


def forest(case, importance=False):
    data = case.data(coded=True)
    if case.tool == "randomForest" and np.isnan(data.X).any():
        raise Unsupported("takes no missing values")
    settings = {
        "tool": case.tool,
        "members": case.members,
        "threads": case.threads,
        "mtry": data.max_features,
        "regression": int(data.regression),
        "importance": int(importance),
        "repeats": REPEATS,
        "patience": PATIENCE,
    }
    script = Path(__file__).resolve().with_name("forest.R")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("X", "y", "X_test"):
            getattr(data, name).astype(float).tofile(Path(folder, name))
        process = subprocess.run(
            ["Rscript", script, *(f"{k}={v}" for k, v in settings.items())],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            raise RuntimeError(process.stderr)
        output = np.fromfile(Path(folder, "output"))
    figures = dict(zip(["seconds", "peak_mb", "batch_seconds"], output, strict=False))
    return figures | {"score": data.score(lambda _: output[3:])}


def importance(case):
    return forest(case, importance=True)
