"""Runs each check in a process of its own, so that a crash or a hang is a finding like another."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from enum import StrEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from openreg_sdk.driver_kit import memory_checks, process_checks, stream_checks
from openreg_sdk.driver_kit.driver import Driver, Unsupported
from openreg_sdk.driver_kit.table import MAX_DEVICES, Violation, require

Check = Callable[[Driver, int], None]

CHECKS: dict[str, Check] = {
    # Loading the table and counting its devices come before every check.
    "handshake": lambda driver, device: None,
    "device info": memory_checks.check_device_info,
    "alignment": memory_checks.check_alignment,
    "overlap": memory_checks.check_overlap,
    "copies": memory_checks.check_copies,
    "out of memory": memory_checks.check_out_of_memory,
    "free": memory_checks.check_free,
    "pinned memory": memory_checks.check_pinned_memory,
    "host mapping": memory_checks.check_host_mapping,
    "copy order": stream_checks.check_copy_order,
    "independent streams": stream_checks.check_independence,
    "queries": stream_checks.check_queries,
    "synchronize": stream_checks.check_synchronize,
    "event waits": stream_checks.check_event_waits,
    "event times": stream_checks.check_event_times,
    "threads": process_checks.check_threads,
    "fork": process_checks.check_fork,
}


class Verdict(StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "FAILED"


def check_driver(library: Path, time_limit: int) -> Iterator[tuple[str, Verdict, str]]:
    """Yield each check's name, verdict and message."""
    for name, check in CHECKS.items():
        verdict, message = run_check(check, library, time_limit)
        yield name, verdict, message
        if name == "handshake" and verdict is Verdict.FAILED:
            return


def _run(check: Check, library: Path, latest_call: Any, results: Connection) -> None:
    os.setpgid(0, 0)
    where = ""
    try:
        driver = Driver(library, lambda name: setattr(latest_call, "value", name.encode()))
        count = driver.get("device_count")
        require(count != 0, "device_count gives 0, so there is no device to test.")
        require(0 < count <= MAX_DEVICES, f"device_count gives {count}, not 0 to {MAX_DEVICES}.")
        # After one fork the device is in use, so a second would test something else.
        for device in range(1 if check is process_checks.check_fork else count):
            where = f"On device {device}: " if device else ""
            check(driver, device)
        results.send((Verdict.PASSED, ""))
    except Unsupported as reason:
        results.send((Verdict.SKIPPED, str(reason)))
    except Violation as problem:
        results.send((Verdict.FAILED, f"{where}{problem}"))
    # Streams may still be held.
    os._exit(0)


def run_check(check: Check, library: Path, time_limit: int) -> tuple[Verdict, str]:
    # Forking is safe, since this process never loads the driver.
    context = multiprocessing.get_context("fork")
    latest_call = context.RawArray(ctypes.c_char, 32)
    latest_call.value = b"openreg_driver"
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(check, library, latest_call, theirs))
    process.start()
    theirs.close()
    try:
        if ours.poll(time_limit):
            verdict, message = ours.recv()
            return verdict, message
        problem = f"It did not finish in {time_limit} s"
    except EOFError:
        process.join(time_limit)
        code = process.exitcode or 0
        problem = f"The process ended ({signal.strsignal(-code) if code < 0 else f'status {code}'})"
    finally:
        # Its group, since the check or the driver may have forked.
        assert process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()
        ours.close()
    problem += f", in or after {latest_call.value.decode()}."
    return Verdict.FAILED, f"{problem} {check.__doc__ or ''}".strip()
