"""Read files into batches of messages, in order and on every core."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Final, Generic, NamedTuple, TypeVar

from mailfilter.config.settings import Kind
from mailfilter.filter.batch import BATCH_SIZE, Batch, batched
from mailfilter.filter.parallel import in_parallel
from mailfilter.message.files import STANDARD_INPUT, File, Mail, Skipped, read_file
from mailfilter.message.parse import parse_unidentified
from mailfilter.message.seal import NEVER_LEARNED
from mailfilter.message.wrappers import taught_by_each

Parsed = TypeVar("Parsed")
Result = TypeVar("Result")

_JOB_MESSAGES: Final = 3 * BATCH_SIZE
_JOB_BYTES: Final = 4 << 20
# A job of large mail has fewer batches, or the others would wait long for the last worker.
_ENOUGH_FOR_A_JOB: Final = 1 << 19
# A larger file may be a whole mailbox, whose messages are worth sharing out.
_SMALL_FILE_BYTES: Final = 1 << 20

Tagged = tuple[str, File | Mail | Skipped]
Sized = tuple[Tagged, int]


class Portion(NamedTuple, Generic[Result]):
    """Some of the input. `names` and `tags` have an item for each message of the batch."""

    batch: Result | None
    names: Sequence[str]
    tags: Sequence[str]
    skipped: Sequence[Skipped]


def read_batches(
    items: Sequence[Tagged], kind: Kind, *, for_teaching: bool
) -> Iterator[Portion[Batch]]:
    """Each item comes with a tag, such as its label, which its messages keep.

    For teaching, the tags take turns, which leaves the model less to rehearse.
    """
    if not for_teaching:
        return use_batches(items, kind, lambda batch, _: batch.identified())
    by_tag = [[one for one in items if one[0] == tag] for tag in dict.fromkeys(t for t, _ in items)]
    shares = heapq.merge(*map(_by_share_read, by_tag), key=lambda pair: pair[0])
    work = partial(_portions, taught_by_each, lambda digests, _: Batch.to_teach(digests, kind))
    return chain.from_iterable(in_parallel(work, _jobs(item for _, item in shares)))


def use_batches(
    items: Sequence[Tagged],
    kind: Kind,
    use: Callable[[Batch, Sequence[str]], Result],
    before_fork: Callable[[], object] = lambda: None,
) -> Iterator[Portion[Result]]:
    """What `use` makes of each batch and its messages' names, in the process that read them."""
    work = partial(
        _portions,
        lambda raws: [[one] for one in parse_unidentified(raws)],
        lambda parsed, names: use(Batch.unidentified(parsed, kind), names),
    )
    jobs = _jobs(item for _, item in _by_share_read(items))
    return chain.from_iterable(in_parallel(work, jobs, before_fork))


def _size(item: File | Mail | Skipped) -> int:
    """Of a file's contents. A guess where that is only known after reading it all."""
    if not isinstance(item, File):
        return 1
    with suppress(OSError):
        if item.path != STANDARD_INPUT and (size := os.stat(item.path).st_size):
            return max(4 * size, _SMALL_FILE_BYTES) if item.path.endswith(".gz") else size
    return _SMALL_FILE_BYTES


def _by_share_read(items: Sequence[Tagged]) -> Iterator[tuple[float, Sized]]:
    """Each item, or each message of a mailbox, with how far through the list it is."""
    sized = [(item, _size(item[1])) for item in items]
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


def _portions(
    read: Callable[[Sequence[bytes]], Sequence[Sequence[Parsed]]],
    use: Callable[[Sequence[Parsed], Sequence[str]], Result],
    items: Sequence[Tagged],
) -> list[Portion[Result]]:
    parts = [
        (tag, part)
        for tag, item in items
        for part in (read_file(item) if isinstance(item, File) else [item])
    ]
    skipped: list[Skipped] = []

    def messages() -> Iterator[tuple[Parsed, str, str]]:
        for group in batched(parts):
            each = iter(read([part.raw for _, part in group if isinstance(part, Mail)]))
            for tag, part in group:
                if isinstance(part, Skipped):
                    skipped.append(part)
                elif found := next(each):
                    yield from [(parsed, part.name, tag) for parsed in found]
                else:
                    skipped.append(Skipped(part.name, NEVER_LEARNED, is_error=False))

    portions: list[Portion[Result]] = []
    waiting = messages()
    while batch := list(islice(waiting, BATCH_SIZE)):
        parsed, names, tags = zip(*batch, strict=True)
        portions.append(Portion(use(parsed, names), names, tags, ()))
    return [Portion(None, (), (), skipped), *portions] if skipped else portions
