"""Run a task on many items: on this machine's threads, or on a Dask cluster."""

import pickle
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from numbers import Integral
from operator import length_hint, methodcaller
from typing import Any, Self, TypeVar
from weakref import WeakSet

from threadpoolctl import ThreadpoolController

from tlsdl.compute.machine import count_cores, memory_limit
from tlsdl.errors import InputError

Item = TypeVar("Item")
Value = TypeVar("Value")

_BYTES_A_CORE = 1_500_000_000  # Larger tasks run fewer at a time, and BLAS gets the spare cores.
_this_thread = threading.local()  # In a pool's thread, `abandoned` is the event of the map that it works for.


def checkpoint() -> None:
    """Call this now and then in a long task: it ends the task once its map has failed or been interrupted."""
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise CancelledError


class Workers:
    """A `cohort.Mapper`, for use in a `with` block. Inside it, threads and BLAS together stay within `n_jobs`.

    n_jobs : None or -1 for every core that this process may use, -2 for all but one, and so on.
    client : a `dask.distributed.Client`, whose workers then run the tasks.
    progress : whether to draw a bar for each map, where standard error is a terminal.
    item_bytes : the memory that one task may need. Fewer tasks run at once where memory is short.
    """

    def __init__(self, n_jobs: int | None = None, client: Any = None, progress: bool = False) -> None:
        n_jobs = -1 if n_jobs is None else n_jobs
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise InputError(f"n_jobs is {n_jobs!r}. Give a number of cores, or -1 for all of them.")
        if client is not None and not hasattr(client, "scheduler_info"):
            raise InputError(f"client is {client!r}. Give a dask.distributed.Client.")
        cores = count_cores()
        self.n_jobs: int = int(min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1))
        self.client: Any = client
        self.progress: bool = progress
        self.item_bytes: int = 1

    def __enter__(self) -> Self:
        import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which must be loaded to be limited.

        self._memory = memory_limit()
        self._blas = {library: library.num_threads for library in ThreadpoolController().lib_controllers}
        self._limits: list[int] = []
        self._open_maps: WeakSet[threading.Event] = WeakSet()
        self._pool = ThreadPoolExecutor(self.n_jobs, "tlsdl")
        self._bars: Any = None
        self._exits = ExitStack()
        self._exits.enter_context(self._limit_blas(self.n_jobs))
        self._exits.callback(self._pool.shutdown, wait=False, cancel_futures=True)
        if self.progress and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

            label = TextColumn("{task.description}", markup=False)
            columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            self._bars = self._exits.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
        return self

    def __exit__(self, *_: object) -> None:
        for abandoned in self._open_maps:  # An error in a map's consumer leaves the map itself suspended.
            abandoned.set()
        self._limits.clear()
        self._exits.close()

    def map(self, task: Callable[[Item], Value], items: Iterable[Item], label: str) -> Iterator[Value]:
        """Yield `task(item)` for each item, in order, with only a few items under way at a time."""
        if hasattr(_this_thread, "abandoned"):  # A task that waited for its own pool could wait for ever.
            return map(task, items)
        values = self._on_threads(task, iter(items)) if self.client is None else self._on_cluster(task, items)
        return values if self._bars is None else self._track(values, label, length_hint(items))

    def _track(self, values: Iterator[Value], label: str, total: int) -> Iterator[Value]:
        same = [bar.id for bar in self._bars.tasks if bar.description == label]
        bar = same[0] if same else self._bars.add_task(label)
        self._bars.update(bar, total=total or None, completed=0)
        for value in values:
            self._bars.advance(bar)
            yield value

    @contextmanager
    def _limit_blas(self, threads: int) -> Iterator[None]:
        """Maps may overlap and end in any order, so the tightest limit in force applies. None is ever raised."""

        def apply() -> None:
            for library, original in self._blas.items():
                library.set_num_threads(min([original, *self._limits]))

        self._limits.append(threads)
        apply()
        try:
            yield
        finally:
            if threads in self._limits:
                self._limits.remove(threads)
            apply()

    def _on_threads(self, task: Callable[[Item], Value], items: Iterator[Item]) -> Iterator[Value]:
        fitting = max(min(self._memory // 2, self.n_jobs * _BYTES_A_CORE) // self.item_bytes, 1)
        first = list(islice(items, min(self.n_jobs, fitting)))
        threads, items = len(first), chain(first, items)
        del first
        if threads <= 1:
            yield from map(task, items)
            return
        abandoned = threading.Event()
        self._open_maps.add(abandoned)

        def work(item: Item) -> Value:
            _this_thread.abandoned = abandoned
            return task(item)

        pending: deque[Any] = deque()
        window = 2 * threads if threads == self.n_jobs else threads
        with self._limit_blas(self.n_jobs // threads):
            try:
                yield from map(_result, _in_order(lambda item: self._pool.submit(work, item), items, window, pending))
            finally:
                abandoned.set()
                running = [future for future in pending if not future.cancel()]
                if not isinstance(sys.exception(), KeyboardInterrupt):
                    wait(running)

    def _on_cluster(self, task: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        from cloudpickle import dumps

        def submit(*call: Any) -> Any:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                return self.client.submit(*call, pure=False)

        # The task and its arrays travel once. Unlike scattered data, they outlive the worker that holds them.
        # As bytes, nothing in them is taken for part of Dask's graph.
        shared = submit(pickle.loads, dumps(task))
        pending: deque[Any] = deque()
        window = 2 * max(sum(self.client.nthreads().values()), 4)
        try:
            futures = _in_order(lambda item: submit(_run_pickled, shared, dumps(item)), items, window, pending)
            yield from map(methodcaller("result"), futures)
        finally:
            self.client.cancel([shared, *pending])


def _result(future: Future[Value]) -> Value:
    while not future.done():
        with suppress(TimeoutError):  # An endless wait can miss Ctrl-C.
            future.exception(timeout=0.1)
    return future.result()


def _run_pickled(task: Callable[[Any], Value], item: bytes) -> Value:
    return task(pickle.loads(item))


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], window: int, pending: deque[Any]) -> Iterator[Any]:
    """Keep `window` futures in `pending`, and yield each in turn."""
    for item in items:
        pending.append(submit(item))
        if len(pending) >= window:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
