"""Writes a small saved model of each estimator, with the results that it must give.

Run `python -m tests.saved_models.write`. Each format has its own folder. Once a format
has been released its folder never changes: a later skoob must still open it.
"""

import json
import pickle
from pathlib import Path

import numpy as np

import skoob
from skoob._utils.storage import FORMAT
from tests.models import ESTIMATORS, make, results

HERE = Path(__file__).parent


def training_rows(name):
    """Return numbers, text and gaps, made by arithmetic so that they never change."""
    X = np.array(
        [
            [row * 37 % 61 / 4, "abc"[row % 3], None if row % 7 == 0 else row % 11]
            for row in range(60)
        ],
        dtype=object,
    )
    signal = (X[:, 0] + 4 * (X[:, 1] == "b")).astype(float)
    return X, signal if "Regressor" in name else np.where(signal > 11, "yes", "no")


def write(folder):
    folder.mkdir(exist_ok=True)
    for name in ESTIMATORS:
        X, y = training_rows(name)
        model = make(name).fit(X, y)
        expected = {key: value.tolist() for key, value in results(model, X).items()}
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
    print(f"Wrote {len(ESTIMATORS)} models of skoob {skoob.__version__} to {folder}")


if __name__ == "__main__":
    write(HERE / f"format_{FORMAT}")
