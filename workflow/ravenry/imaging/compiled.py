"""Compiling hot loops with numba, caching them safely, and running them on several threads."""

import fcntl
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

# The fast-math flags that let LLVM vectorise loops. Those that ignore NaN and infinity are off.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
# numba's cache notices edits only to a compiled function's own file. Ours also watches these
# files, so they are the only ones whose compiled functions another file's may call.
SHARED_SOURCES = ("compiled.py", "trilinear.py")
PARTS_PER_THREAD = 4
WORKER = "ravenry-worker"


@cache
def _shared_source() -> bytes:
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in SHARED_SOURCES)


class _OneFilePerKey(IndexDataCacheFile):
    """Names compiled code by its CPU, argument types and source.

    numba numbers its files through a shared index, so two jobs that compile at once can take the
    same number, and one CPU then loads another's code.
    """

    def _name(self, key: Any) -> str:
        identity = repr((key, self._source_stamp, self._version)).encode() + _shared_source()
        return f"{Path(self._index_name).stem}.{hashlib.sha256(identity).hexdigest()[:20]}.nbc"

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full cache costs only time
            self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))
        return None


class _SharedCache(FunctionCache):
    """A cache of compiled code that many jobs can use at once, on different kinds of CPU."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _OneFilePerKey(self._cache_path, self._impl.filename_base, stamp)
        self._lock = ExitStack()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """On a miss, wait for any job that is compiling this function, and use its result."""
        found = self._load(sig, target_context)
        if found is None:
            self._lock.close()
            with suppress(OSError):  # without locks, each job compiles for itself
                lock = Path(self._cache_path, f"{self._impl.filename_base}.lock")
                fcntl.flock(self._lock.enter_context(lock.open("a")), fcntl.LOCK_EX)
                found = self._load(sig, target_context)
        if found is not None:
            self._lock.close()
        return found

    def _load(self, sig: Any, target_context: Any) -> Any:
        # numba's own method first sets up its whole compiler, which costs a job half a second.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with self._lock:
            super().save_overload(sig, data)


def jit(function: Callable | None = None, *, fastmath: bool = True, **options: Any) -> Any:
    """A decorator: `numba.njit` without the GIL, and with a cache that parallel jobs can share.

    The cache lies in the package or, if that is read-only, in the user's home.
    """
    if function is None:
        return partial(jit, fastmath=fastmath, **options)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(fastmath=FAST_MATH if fastmath else False, **options)(function)
    with suppress(RuntimeError):  # no folder can be written: compile in each job
        compiled._cache = _SharedCache(function)
    return compiled


# For functions that make no arrays. It turns off reference counting, which threads contend for.
jit_no_alloc: Any = partial(jit, _nrt=False)

_threads = 1


def use_threads(count: int) -> None:
    """Set how many threads `parallel_for` and `parallel_map` use in this process."""
    global _threads
    _threads = count


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, WORKER)


def _single_threaded() -> bool:
    # A worker that waited for its own pool would wait for ever.
    return _threads == 1 or threading.current_thread().name.startswith(WORKER)


def parallel_for(function: Callable, length: int, *arguments: Any) -> None:
    """Call `function(start, stop, *arguments)` on parts of `range(length)`, on all threads.

    No part reads what another writes, so the result does not depend on the thread count.
    """
    if _single_threaded():
        function(0, length, *arguments)
        return
    count = _threads * PARTS_PER_THREAD
    parts = iter([(length * n // count, length * (n + 1) // count) for n in range(count)])

    def work() -> None:
        for part in parts:
            function(*part, *arguments)

    # The caller works too: waking a thread for each part would cost more than a short part takes.
    helpers = [_pool(_threads).submit(work) for _ in range(_threads - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            helper.result()


def parallel_map(function: Callable, items: Any) -> list:
    """`map` on all threads, for work that releases the GIL."""
    return list((map if _single_threaded() else _pool(_threads).map)(function, items))
