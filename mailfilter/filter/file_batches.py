"""Files to batches, in order, on every core."""

import heapq
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Final, NamedTuple, TypeVar

import numpy as np

from mailfilter.config.settings import Kind
from mailfilter.filter.batch import BATCH_SIZE, Batch, batched
from mailfilter.message.files import STANDARD_INPUT, File, Mail, Skipped, read_file
from mailfilter.message.parse import parse
from mailfilter.message.seal import NEVER_LEARNED
from mailfilter.message.wrappers import taught_by

Job = TypeVar("Job")
Result = TypeVar("Result")

# One process does the scoring and storing, and cannot keep up with more readers than this.
MAX_WORKERS: Final = 4
_JOB_MESSAGES: Final = 3 * BATCH_SIZE
_JOB_BYTES: Final = 4 << 20
# Of large mail a job has fewer batches, or else one worker would be left with the last for long.
_ENOUGH_FOR_A_JOB: Final = 1 << 19
# A larger file may be a whole mailbox, whose messages are worth sharing out.
_SMALL_FILE_BYTES: Final = 1 << 20
_JOBS_WORTH_WORKERS: Final = 4
_KEPT_FREE_BYTES: Final = 16 << 20

Tagged = tuple[str, File | Mail | Skipped]
Sized = tuple[Tagged, int]


class Portion(NamedTuple):
    """Some of the input. `names` and `tags` have an item for each message of the batch."""

    batch: Batch | None
    names: Sequence[str]
    tags: Sequence[str]
    skipped: Sequence[Skipped]


def read_batches(items: Sequence[Tagged], kind: Kind, *, for_teaching: bool) -> Iterator[Portion]:
    """Each item comes with a tag, such as its label, which its messages keep.

    For teaching, the tags take turns, which leaves the model less to rehearse.
    """
    # Freeing one large block makes glibc keep freed memory, instead of handing each batch's
    # arrays back to the kernel and faulting them in again. That saves 15% of the processor
    # time of classifying 6,000 messages.
    np.empty(_KEPT_FREE_BYTES, np.uint8)
    sized = [(item, _size(item[1])) for item in items]
    shares: Iterator[tuple[float, Sized]]
    if for_teaching:
        by_tag = [
            [pair for pair in sized if pair[0][0] == tag]
            for tag in dict.fromkeys(tag for tag, _ in items)
        ]
        shares = heapq.merge(*map(_by_share_read, by_tag), key=lambda pair: pair[0])
    else:
        shares = _by_share_read(sized)
    jobs = ((job, kind, for_teaching) for job in _jobs(item for _, item in shares))
    return chain.from_iterable(_in_parallel(_do_job, jobs))


def _size(item: File | Mail | Skipped) -> int:
    """Of a file's contents. A guess where that is only known after reading it all."""
    if not isinstance(item, File):
        return 1
    with suppress(OSError):
        if item.path != STANDARD_INPUT and (size := os.stat(item.path).st_size):
            return max(4 * size, _SMALL_FILE_BYTES) if item.path.endswith(".gz") else size
    return _SMALL_FILE_BYTES


def _by_share_read(sized: Sequence[Sized]) -> Iterator[tuple[float, Sized]]:
    """Each item, or each message of a mailbox, with how far through the list it is."""
    total, done = sum(size for _, size in sized), 0
    for (tag, item), size in sized:
        if isinstance(item, File) and (size >= _SMALL_FILE_BYTES or len(sized) < _JOB_MESSAGES):
            read = 0
            for part in read_file(item):
                length = len(part.raw) if isinstance(part, Mail) else 0
                read += length
                yield (done + min(read, size)) / total, ((tag, part), length)
        else:
            yield (done + size) / total, ((tag, item), size)
        done += size


def _jobs(items: Iterable[Sized]) -> Iterator[list[Tagged]]:
    job: list[Tagged] = []
    size = 0
    for item, length in items:
        job.append(item)
        size += length
        is_enough = size > _ENOUGH_FOR_A_JOB and len(job) % BATCH_SIZE == 0
        if is_enough or len(job) == _JOB_MESSAGES or size > _JOB_BYTES:
            yield job
            job, size = [], 0
    if job:
        yield job


def _do_job(job: tuple[list[Tagged], Kind, bool]) -> list[Portion]:
    items, kind, for_teaching = job
    read, skipped = [], []
    for tag, item in items:
        for part in read_file(item) if isinstance(item, File) else [item]:
            if isinstance(part, Skipped):
                skipped.append(part)
            else:
                found = taught_by(part.raw) if for_teaching else [parse(part.raw)]
                if not found:
                    skipped.append(Skipped(part.name, NEVER_LEARNED, is_error=False))
                read += [(digest, part.name, tag) for digest in found]
    portions = [Portion(None, (), (), skipped)] if skipped else []
    for group in batched(read):
        digests, names, tags = zip(*group, strict=True)
        batch = Batch.of(digests, kind)
        if for_teaching:
            batch = batch._replace(packed=[digest.pack() for digest in digests])
        portions.append(Portion(batch, names, tags, ()))
    return portions


def _in_parallel(work: Callable[[Job], Result], jobs: Iterator[Job]) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    first = list(islice(jobs, _JOBS_WORTH_WORKERS))
    if cores == 1 or len(first) < _JOBS_WORTH_WORKERS:
        yield from map(work, chain(first, jobs))
        return

    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    workers = min(cores, MAX_WORKERS)
    # Forking spares each worker the imports.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(work, job))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
