"""How kernels are compiled. Everything that leans on Numba's internals is here."""

import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic, register_jitable

# Kernels fill arrays that Python allocated. Without Numba's allocator (`_nrt`) they
# need no atomic reference counts, and compile faster.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba tests every signed index for wrap-around; hot loops use unsigned ones.
index: Any = np.uint64


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It runs without the GIL."""
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable: compile in each process.
        return numba.njit(nogil=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, into its callers."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that a kernel compiles once for any caller."""
    view = array.view()
    view.flags.writeable = False
    return view


# Kernels call an intrinsic without its first argument, so its signature is hidden.
_intrinsic: Any = intrinsic


@_intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """Position of the lowest set bit of a 64-bit word, or 64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.int64), emit


@_intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """Number of set bits of a 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.int64), emit


class _CompileNotice(event.Listener):
    """Explains the pause, once, when a kernel is not in the cache."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.shown and module.startswith("skoob."):
            self.shown = True
            notice = "skoob: compiling kernels for this machine; later runs reuse them."
            print(notice, file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
