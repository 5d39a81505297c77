"""How kernels are compiled, and how the compiled code is kept on disk."""

import contextlib
import hashlib
import logging
import re
import types
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import locket
import numba
from numba.core import event
from numba.extending import register_jitable

logger = logging.getLogger("dfuzzy")

# NumPy's error model: a check for division by zero would stop loops from vectorising.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

# Steps allocate nothing, so they go without reference counts, which threads would fight over.
inlined: Callable[[Callable[..., Any]], Any] = register_jitable(
    forceinline=True, _nrt=False, **OPTIONS
)


def compiled(function: Callable[..., Any], source: Callable[..., Any] | None = None) -> Any:
    """Compile `function` on first use, without the GIL, and cache it on disk where possible.

    `source` is the function that `function` wraps, if any; it names the cache entry.
    """
    source = source or function
    assert isinstance(function, types.FunctionType)
    # numba notices edits to the function's own file only, so the name covers the others.
    digest = _digest(source.__code__.co_filename)
    function.__qualname__ = f"{source.__module__}.{source.__name__}_{digest}"
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable directory: compile in each process
        dispatcher.enable_caching()
    compile_signature = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        # numba rewrites its cache index without a lock, so processes must take turns.
        with contextlib.ExitStack() as stack:
            if dispatcher.stats.cache_path:
                with contextlib.suppress(OSError):  # some network file systems have no locks
                    stack.enter_context(locket.lock_file(f"{dispatcher.stats.cache_path}/lock"))
            stack.enter_context(event.install_listener("numba:compile", _Announcer()))
            return compile_signature(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher


@cache
def _digest(filename: str) -> str:
    """Of a file, and of the kernels' files that it imports, directly or not."""
    sources, waiting = dict[Path, bytes](), [Path(filename)]
    while waiting:
        if (file := waiting.pop()) not in sources and file.exists():
            sources[file] = file.read_bytes()
            for line in re.findall(rb"^from dfuzzy\.kernels(.*)", sources[file], re.MULTILINE):
                names = re.findall(r"\w+", line.decode())
                waiting += [Path(__file__).with_name(f"{name}.py") for name in names]
    return hashlib.sha256(b"".join(sorted(sources.values()))).hexdigest()[:10]


@cache
def _announce() -> None:
    logger.info("compiling kernels for this machine; later runs reuse them")


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        _announce()

    def on_end(self, event: Any) -> None:
        """Nothing is said when a kernel is ready."""
