"""Runs tasks where joblib says and yields their results in order, with progress."""

import contextlib
import itertools
import multiprocessing
import operator
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

_SECONDS_PER_STATUS = 0.2


def run_in_order[Result](
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    compiled: bool,
    shared: bool = False,
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[Result]:
    """Yield `function(*task)` for each task, until `stop()` is true.

    Compiled work releases the GIL and takes threads; Python work takes processes.
    A `joblib.parallel_config` around the call overrides either, unless the tasks
    write to `shared` arrays.
    """
    n_workers = 1 if len(tasks) < 2 else min(count_workers(n_jobs), len(tasks))
    if n_workers == 1:
        return (function(*task) for task in _until(stop, tasks))
    # A worker of a `multiprocessing.Pool` may start no processes.
    threads = compiled or multiprocessing.current_process().daemon
    # Only this tells whether the user chose a back end before any task is sent.
    backend = get_active_backend(prefer="threads" if threads else None)[0]
    client = getattr(backend, "client", None)  # Dask's
    if shared or getattr(backend, "uses_threads", False):
        if client:  # `n_workers` counts the cluster's cores.
            n_workers = min(n_workers, joblib.cpu_count())
        return _on_threads(function, tasks, n_workers, stop)
    calls = (delayed(function)(*task) for task in tasks)
    # Copy on write: read-only arrays would have each worker compile kernels again.
    parallel = partial(Parallel, n_workers, mmap_mode="c")
    if not backend.supports_return_generator:
        return _in_rounds(parallel(), calls, 4 * n_workers, stop)
    if client:
        calls = _calls_for_dask(client, function, tasks)
        # Dask takes the table away from a worker that has no task waiting for it.
        parallel = partial(parallel, pre_dispatch="8*n_jobs")
    return _as_a_stream(parallel(return_as="generator"), calls, stop)


def _on_threads[Result](
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_workers: int,
    stop: Callable[[], bool],
) -> Iterator[Result]:
    """Use plain threads: joblib polls every 10 ms, as long as a small fit takes."""
    config = get_config()

    def call(*task: Any) -> Result:
        with config_context(**config), joblib.parallel_config(backend="sequential"):
            return function(*task)

    executor = ThreadPoolExecutor(n_workers)
    futures = (executor.submit(call, *task) for task in tasks)
    try:
        # Only a few ahead, since threads can outrun the caller that reduces results.
        ahead: deque[Future[Result]] = deque(itertools.islice(futures, 2 * n_workers))
        while ahead and not stop():
            result = ahead.popleft().result()
            ahead.extend(itertools.islice(futures, 1))
            yield result
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _in_rounds(
    parallel: Parallel, calls: Iterator[Any], size: int, stop: Callable[[], bool]
) -> Iterator[Any]:
    """Run a few calls at a time, on a back end that returns only whole lists."""
    with parallel:
        while not stop() and (some := list(itertools.islice(calls, size))):
            yield from _until(stop, parallel(some))


def _as_a_stream(
    parallel: Parallel, calls: Iterator[Any], stop: Callable[[], bool]
) -> Iterator[Any]:
    abandoned = False
    results = parallel(_until(lambda: abandoned or stop(), calls))
    # Drained even if unwanted: joblib warns of tasks left behind, and kills workers.
    try:
        for result in results:
            if not stop():
                yield result
    except GeneratorExit:
        abandoned = True
        with contextlib.suppress(Exception):
            list(results)
        raise


def _calls_for_dask(
    client: Any, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]
) -> Any:
    """Send once what all tasks share: joblib sees no table inside a dataclass."""
    import cloudpickle  # Dask requires it.

    common = {
        position: value
        for position, value in enumerate(tasks[0])
        if all(task[position] is value for task in tasks)
    }
    # Not joblib's `scatter=`: that makes a new back end, without the user's options.
    sent = client.scatter(partial(_call_on_dask, function, common), hash=False)

    def pack(task: tuple[Any, ...]) -> np.ndarray:
        # As an array, which joblib sends past the scheduler if it is large.
        own = {p: value for p, value in enumerate(task) if p not in common}
        return np.frombuffer(cloudpickle.dumps(own), dtype=np.uint8)

    return (delayed(operator.call)(sent, pack(task)) for task in tasks)


def _call_on_dask(
    function: Callable[..., Any], common: dict[int, Any], packed: np.ndarray
) -> Any:
    arguments = {**common, **pickle.loads(packed.data)}
    # A member that is itself an ensemble would send its bag round the cluster again.
    with joblib.parallel_config(backend="sequential"):
        return function(*(arguments[position] for position in sorted(arguments)))


def count_workers(n_jobs: int | None) -> int:
    """Return how many workers `run_in_order` would use."""
    backend, configured = get_active_backend()
    with joblib.parallel_config(prefer="threads"):  # They can start where loky cannot.
        n_workers = joblib.effective_n_jobs(configured if n_jobs is None else n_jobs)
    if backend.nesting_level and getattr(backend, "uses_threads", False):
        # In another parallel loop, joblib would start `n_jobs` threads per worker.
        # It tells a worker its share of the cores only through the environment.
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
        self._bar: Any = None
        self._status: Callable[[], str] | None = None
        self._status_due = 0.0
        if verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=title, total=total, unit=unit)

    def advance(self, steps: int = 1, status: Callable[[], str] | None = None) -> None:
        """Count finished steps. `status` may be slow, so it is seldom called."""
        if self._bar is not None:
            self._status = status or self._status
            if time.monotonic() >= self._status_due:
                self._show_status()
            self._bar.update(steps)

    def _show_status(self) -> None:
        if self._status is not None:
            self._bar.set_postfix_str(self._status(), refresh=False)
            self._status_due = time.monotonic() + _SECONDS_PER_STATUS

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, failure: type | None, *details: object) -> None:
        if self._bar is not None:
            if failure is None:
                self._show_status()
            self._bar.close()
