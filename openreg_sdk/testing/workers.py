"""Runs cases in worker processes, so that a crash or a hang costs one case and not the run."""

import importlib
import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from openreg_sdk.errors import UsageError
from openreg_sdk.testing.results import Case, Result, Status


@dataclass(frozen=True)
class Job:
    #: Modules that each worker imports first: the backend, then any that add kernels to it.
    imports: tuple[str, ...]
    max_samples: int | None
    time_limit: float


def _serve(connection: Connection, job: Job) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for module in job.imports:
        importlib.import_module(module)
    import torch

    from openreg_sdk.testing import suites

    torch.set_num_threads(1)
    suites.all_cases()
    connection.send(None)
    while True:
        connection.send(suites.run_case(connection.recv(), job.max_samples))


class _Worker:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, job), daemon=True)
        self.process.start()
        theirs.close()
        self.time_limit = job.time_limit
        #: None while it is starting up, which has no time limit.
        self.case: Case | None = None
        self.started = 0.0

    def give(self, case: Case) -> None:
        self.case, self.started = case, time.monotonic()
        self.connection.send(case)

    def is_overdue(self) -> bool:
        return self.case is not None and time.monotonic() - self.started > self.time_limit

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()

    def lost_case(self, status: Status) -> Result:
        """Stop the worker, and report the case that it was running."""
        self.process.join(timeout=5 if status is Status.CRASHED else 0)
        code = self.process.exitcode or 0
        self.stop()
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        if self.case is None:
            raise UsageError(f"A worker ended while starting ({ending}). Its output is above.")
        message = f"The process ended: {ending}."
        if status is Status.TIMED_OUT:
            message = f"Stopped after {self.time_limit:g} s. Raise --time-limit if it is only slow."
        return Result(self.case, status, message, round(time.monotonic() - self.started, 4))


def run_cases(cases: Iterable[Case], job: Job, worker_count: int) -> Iterator[Result]:
    """Yield one result per case, as they finish."""
    queue = deque(cases)
    workers = [_Worker(job) for _ in range(min(worker_count, len(queue)))]
    try:
        while workers:
            ready = wait([worker.connection for worker in workers], timeout=0.2)
            for worker in list(workers):
                lost = None
                if worker.connection in ready:
                    try:
                        if result := worker.connection.recv():
                            yield result
                    except (EOFError, ConnectionError):
                        lost = Status.CRASHED
                elif worker.is_overdue():
                    lost = Status.TIMED_OUT
                else:
                    continue

                if lost:
                    workers.remove(worker)
                    yield worker.lost_case(lost)
                    workers += [_Worker(job)] if queue else []
                elif queue:
                    worker.give(queue.popleft())
                else:
                    workers.remove(worker)
                    worker.stop()
    finally:
        for worker in workers:
            worker.stop()
