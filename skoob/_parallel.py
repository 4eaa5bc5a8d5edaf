"""Runs tasks through joblib and yields their results in order, with a progress bar."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

_Result = TypeVar("_Result")

# Threads can outrun the one caller that reduces their results.
_MAX_WAITING_BYTES = 2**28


def run_in_order(
    function: Callable[..., _Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    compiled: bool,
    shared: bool = False,
    result_bytes: int = 1,
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[_Result]:
    """Yield `function(*task)` for each task, until `stop()` is true.

    Compiled work releases the GIL and takes threads; Python work takes processes.
    A `joblib.parallel_config` around the call overrides either, unless the tasks
    write to `shared` arrays.
    """
    hints = {
        "prefer": "threads" if compiled else None,
        "require": "sharedmem" if shared else None,
    }
    n_workers = 1 if len(tasks) < 2 else count_workers(n_jobs)
    if n_workers == 1:
        yield from (function(*task) for task in _until(stop, tasks))
        return
    per_round = len(tasks)
    if getattr(get_active_backend(**hints)[0], "uses_threads", False):
        per_round = max(4 * n_workers, _MAX_WAITING_BYTES // result_bytes)
    with Parallel(
        min(n_workers, len(tasks)), return_as="generator", **hints
    ) as parallel:
        for first in range(0, len(tasks), per_round):
            pending = _until(stop, tasks[first : first + per_round])
            results = parallel(delayed(function)(*task) for task in pending)
            # Drained even after a stop: joblib warns about abandoned tasks.
            yield from (result for result in results if not stop())


def count_workers(n_jobs: int | None) -> int:
    """Return how many workers `run_in_order` would use."""
    n_workers = effective_n_jobs(n_jobs)
    backend = get_active_backend()[0]
    if backend.nesting_level and getattr(backend, "uses_threads", False):
        # Inside another parallel loop. joblib tells a process its share of the cores.
        return min(n_workers, int(os.environ.get("NUMBA_NUM_THREADS", 1)))
    return n_workers


def spans(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    """Cut a range into consecutive pieces of at most `size`."""
    return [(low, min(low + size, stop)) for low in range(start, stop, size)]


def _until(stop: Callable[[], bool], tasks: Iterable[Any]) -> Iterator[Any]:
    return itertools.takewhile(lambda _: not stop(), tasks)


class Progress:
    """A bar for the terminal or a notebook, which costs nothing unless verbose."""

    def __init__(self, verbose: int, title: str, total: int, unit: str = "member"):
        self._bar = None
        if verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=title, total=total, unit=unit)

    def advance(self, steps: int = 1, status: Callable[[], str] | None = None) -> None:
        if self._bar is not None:
            if status is not None:
                self._bar.set_postfix_str(status(), refresh=False)
            self._bar.update(steps)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
