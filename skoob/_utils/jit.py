"""How kernels are compiled. Only this and `lanes` lean on Numba's internals."""

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core import caching, cgutils, codegen, compiler, event
from numba.extending import intrinsic, overload, register_jitable

from .lanes import define_lanes

# Kernels fill arrays that Python allocated. Without Numba's allocator (`_nrt`) they
# need no atomic reference counts, and compile faster.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# These change the machine code, but not the key of Numba's own cache.
_CODE_SETTINGS = "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK"

# Numba tests every signed index for wrap-around; hot loops use unsigned ones.
index: Any = np.uint64


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    if vars(numba.config)["DISABLE_JIT"]:  # Kernels let integers wrap round.
        return np.errstate(all="ignore")(function)
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: do without.
        compiled._cache = _KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, into its callers."""
    options = {"forceinline": True, "pipeline_class": _InlinedCompiler, **_OPTIONS}
    return register_jitable(**options)(function)


class _InlinedLibrary(codegen.JITCodeLibrary):
    """Leaves optimising and machine code to the kernel, which would do both again."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "available_externally"


class _InlinedCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), "inlined")


def record(**fields: str) -> np.dtype:
    """Return a struct type whose fields are attributes, with or without the JIT."""
    return np.dtype((np.record, list(fields.items())))


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that a kernel compiles once for any caller."""
    view = array.view()
    view.flags.writeable = False
    return view


def _instruction(emit: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    """Have kernels replace a function of a 64-bit word by one LLVM instruction."""

    @intrinsic
    def call(typing_context: Any, word: Any) -> Any:
        return numba.int64(numba.int64), lambda _, ir, __, words: emit(ir, words[0])

    def register(function: Any) -> Any:
        overload(function, jit_options=_OPTIONS, inline="always")(
            lambda word: lambda word: call(word)  # type: ignore[call-arg]
        )
        return function

    return register


@_instruction(lambda ir, word: ir.cttz(word, cgutils.false_bit))
def lowest_bit(word: int) -> int:
    """Position of the lowest set bit of a 64-bit word, or 64."""
    return ((int(word) & -int(word) or 2**64) - 1).bit_length()


@_instruction(lambda ir, word: ir.ctpop(word))
def count_bits(word: int) -> int:
    """Number of set bits of a 64-bit word."""
    return (int(word) % 2**64).bit_count()


class _KernelCache(caching.FunctionCache):
    """Numba's own cache watches only a kernel's file, and raises if it is damaged."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        inputs = (self._py_func, signature, kernel, inlined, _instruction, define_lanes)
        settings = [vars(numba.config)[name] for name in _CODE_SETTINGS]
        description = repr([*_describe(inputs, seen=set()), *settings])
        digest = hashlib.sha256(description.encode()).hexdigest()
        return super()._index_key(signature, codegen), digest

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # A full disk must not fail a fit.
            super().save_overload(signature, compiled)


def _describe(value: Any, seen: set[Any], scope: Any = None) -> Iterator[Any]:
    """Yield what Numba compiles in with `value`: code, constants and tuples' fields.

    `scope` holds the globals of a code object.
    """
    value = getattr(value, "__wrapped__", value)  # of a kernel
    parts: Any = ()
    if inspect.isfunction(value) and value.__module__.startswith("skoob."):
        yield value.__qualname__
        if value not in seen:
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__code__, value.__defaults__, cells
            scope = value.__globals__
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        named = [scope[name] for name in value.co_names if name in scope]
        modules = [vars(module) for module in named if _is_our_module(module)]
        dotted = [each.get(name) for each in modules for name in value.co_names]
        parts = value.co_consts, named, dotted
    elif isinstance(value, numba.types.BaseTuple):  # Numba's key omits fields' names.
        parts = getattr(value, "fields", ()), getattr(value, "types", ())
    elif isinstance(value, tuple | list):
        yield len(value)
        parts = value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    else:
        yield getattr(value, "__name__", value), getattr(value, "_fields", ())
    for part in parts:
        yield from _describe(part, seen, scope)


def _is_our_module(value: Any) -> bool:
    return inspect.ismodule(value) and value.__name__.startswith("skoob.")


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


define_lanes()
event.register("numba:compile", _CompileNotice())
