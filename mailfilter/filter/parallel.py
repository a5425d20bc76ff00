"""Do jobs in forked processes, if there are enough of them, and give the results in order."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, Final, TypeVar

import numpy as np

Job = TypeVar("Job")
Result = TypeVar("Result")

# One process does the teaching, and cannot keep up with more readers than this.
MAX_WORKERS: Final = 4
_JOBS_WORTH_WORKERS: Final = 4
_KEPT_FREE_BYTES: Final = 16 << 20

_worker: Final = threading.local()


def in_parallel(
    work: Callable[[Job], Result],
    jobs: Iterator[Job],
    before_fork: Callable[[], object] = lambda: None,
) -> Iterator[Result]:
    # Freeing one large block makes glibc keep freed memory, instead of handing each batch's
    # arrays back to the kernel and faulting them in again. That saves 15% of the processor
    # time of classifying 6,000 messages.
    np.empty(_KEPT_FREE_BYTES, np.uint8)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    first = list(islice(jobs, _JOBS_WORTH_WORKERS))
    if cores == 1 or len(first) < _JOBS_WORTH_WORKERS:
        yield from map(work, chain(first, jobs))
        return

    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    before_fork()
    workers = min(cores, MAX_WORKERS)
    # Forking spares each worker the imports, and hands it `work` and the models unpickled.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (work,))
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(_do_job, job))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    _worker.work = work


def _do_job(job: object) -> Any:
    return _worker.work(job)
