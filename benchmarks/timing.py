"""Timing and peak memory, inside the child process that takes a measurement."""

import ctypes
import gc
import pickle
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

REPEATS = 5
PATIENCE = 2.0  # seconds after which a call is not repeated


class Unsupported(Exception):
    """The tool can't take this input."""


def _status_mb(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def _reset_peak():
    """Restart the kernel's record of peak memory. Returns the MB now in use."""
    gc.collect()
    if sys.platform != "linux":
        return None
    with suppress(AttributeError):
        # Memory freed after loading would otherwise be reused without being counted.
        ctypes.CDLL(None).malloc_trim(0)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        return _status_mb("VmRSS")


def _once(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, repeats=REPEATS, times=()):
    """The least time of a few calls, counting the `times` already taken."""
    times = list(times)
    while len(times) < repeats and sum(times) < PATIENCE:
        times.append(_once(call)[0])
    return min(times)


def measure(call):
    """The figures of `call()`, and what it returned."""
    before = _reset_peak()
    seconds, result = _once(call)
    peak = None if before is None else _status_mb("VmHWM") - before
    return {"seconds": best_time(call, times=[seconds]), "peak_mb": peak}, result


def measure_fit(make, data, members, predictor=lambda model: model):
    """The figures of fitting `make(members)`, and the fitted model.

    `predictor` picks the part of the model to score on held-out rows, if any.
    """
    tiny = data.tiny()
    make(min(members, 4)).fit(tiny.X, tiny.y)
    figures, model = measure(lambda: make(members).fit(data.X, data.y))
    if predictor:
        figures["score"] = data.score(predictor(model).predict)
    return figures, model


def measure_over_fitted(prepare, data, members):
    """As `measure`, for the call returned by `prepare(data, members)`, not timed."""
    prepare(data.tiny(), 4)()
    return measure(prepare(data, members))


def measure_forest(make, data, members):
    """The figures of a forest's fit, of its predictions and of its pickle."""
    figures, model = measure_fit(make, data, members)
    predict = model.predict if data.regression else model.predict_proba
    row = data.X_test[:1]
    figures["batch_seconds"] = best_time(lambda: predict(data.X_test))
    figures["row_seconds"] = best_time(lambda: predict(row), repeats=30)
    figures["pickle_mb"] = len(pickle.dumps(model)) / 1e6
    return figures, model
