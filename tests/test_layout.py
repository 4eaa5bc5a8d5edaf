"""Imports run one way, from the table to the estimators."""

import ast
from pathlib import Path

import pytest

import skoob

ROOT = Path(skoob.__file__).parent
LAYERS = ["_data", "_bags", "_engine", "_core", "_interop", "tree", "ensemble"]
FEATURES = sorted(
    {path.parent.name for path in ROOT.glob("*/*.py")} - {*LAYERS, "plot", "_utils"}
)


def imported_by(name):
    """Return the other layers and features that a folder of skoob imports."""
    found = set()
    for path in ROOT.glob(f"{name}/**/*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                found.add((node.module or node.names[0].name).split(".")[0])
    return found & {*LAYERS, *FEATURES, "plot"}


def test_the_plumbing_imports_no_layer():
    assert not imported_by("_utils")


@pytest.mark.parametrize("name", LAYERS[1:] + FEATURES)
def test_a_folder_imports_only_the_layers_before_it(name):
    earlier = LAYERS[: LAYERS.index(name)] if name in LAYERS else LAYERS
    assert set() < imported_by(name) <= set(earlier)
