"""The kernel cache follows every source of a kernel, and mends itself."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import skoob

HELPERS = """
from typing import NamedTuple

import numpy as np

from ._utils.jit import inlined
from .probe_constants import OFFSET

TABLE = np.array([100, 200])

class Pair(NamedTuple):
    first: int
    second: int

@inlined
def inner(value, factor=2):
    return factor * value + OFFSET

@inlined
def outer(value):
    return inner(value) + TABLE[0]
"""
KERNEL = """
from . import probe_constants
from ._utils.jit import kernel
from .probe_helpers import Pair, outer

@kernel
def probe(nested):
    return outer(nested[0].first) + probe_constants.DOTTED

ARGUMENT = Pair(1, 5), 0.5
"""
SOURCES = {
    "probe_constants": "OFFSET = 10\nDOTTED = 1000\nUNUSED = 1\n",
    "probe_helpers": HELPERS,
    "probe_kernel": KERNEL,
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a kernel afresh and call it. Return its result and if it was cached."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.setattr(skoob, "__path__", [*skoob.__path__, str(tmp_path)])
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run():
        module = importlib.import_module("skoob.probe_kernel")
        result = module.probe(module.ARGUMENT)
        for name in SOURCES:
            del sys.modules[f"skoob.{name}"]
            delattr(skoob, name)
        return result, bool(module.probe.stats.cache_hits)

    assert run() == (1112, False)
    return run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("probe_helpers", "value + OFFSET", "value - OFFSET", 1092),
        ("probe_helpers", "factor=2", "factor=3", 1113),
        ("probe_helpers", "[100, 200]", "[300, 200]", 1312),
        ("probe_helpers", "first: int\n    second", "second: int\n    first", 1120),
        ("probe_constants", "OFFSET = 10", "OFFSET = 20", 1122),
        ("probe_constants", "DOTTED = 1000", "DOTTED = 2000", 2112),
    ],
)
def test_an_edit_in_another_file_reaches_the_kernel(
    run, tmp_path, name, old, new, expected
):
    edit(tmp_path / f"{name}.py", old, new)
    assert run() == (expected, False)
    assert run() == (expected, True)


@pytest.mark.parametrize(("name", "value"), [("OPT", 0), ("BOUNDSCHECK", 1)])
def test_other_settings_of_numba_get_kernels_of_their_own(run, name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, name, type(numba.config.OPT)(value))
        assert run() == (1112, False)
    assert run() == (1112, True)


def test_an_edit_that_no_kernel_uses_compiles_nothing(run, tmp_path):
    edit(tmp_path / "probe_constants.py", "UNUSED = 1", "UNUSED = 2")
    edit(tmp_path / "probe_helpers.py", "class Pair", "# A comment.\nclass Pair")
    assert run() == (1112, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_is_written_again(run, tmp_path, suffix, kept):
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    assert run() == (1112, False)
    assert run() == (1112, True)


def test_a_cache_that_cannot_be_written_is_done_without(run, tmp_path):
    (path,) = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert run() == (1112, False)


def test_every_kernel_has_the_same_key_in_each_process():
    program = """
import sys, numba, skoob
for name in skoob.__all__:
    getattr(skoob, name)
for name in sorted(name for name in sys.modules if name.startswith("skoob.")):
    for value in vars(sys.modules[name]).values():
        if numba.extending.is_jitted(value):
            print(value._cache._index_key((), value.targetctx.codegen())[1])
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=Path(skoob.__file__).parents[1],
            env={**os.environ, "PYTHONHASHSEED": seed},
        ).split()
        for seed in "12"
    )
    assert first
    assert first == second
