"""Connects the ranks of a group with Gloo. Only Python can, since torch ships no Gloo headers."""

import time
from datetime import timedelta

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

_POLL_SECONDS = 0.002


def connect(store: Store, rank: int, size: int, timeout: timedelta) -> dist.ProcessGroupGloo:
    # The store outlives a restart by torchrun, and a destroyed group. Under the same keys, Gloo
    # would find the old addresses, and fail or wait out the timeout.
    ticket = store.add("tickets", 1)
    prefix = _follow(store, ticket, timeout) if rank else _lead(store, ticket, size, timeout)
    return dist.ProcessGroupGloo(PrefixStore(prefix, store), rank, size, timeout)


def _lead(store: Store, ticket: int, size: int, timeout: timedelta) -> str:
    """Answer every ticket with a new prefix. Only living ranks will reply."""
    prefix, answered = f"attempt {ticket}", 0
    deadline = time.monotonic() + timeout.total_seconds()
    while missing := size - 1 - store.add(f"{prefix}/joined", 0):
        if time.monotonic() > deadline:
            raise _absence(f"{missing} of its {size} ranks", timeout)
        for _ in range(store.add("tickets", 0) - answered):
            answered += 1
            store.set(f"answer {answered}", prefix)
        time.sleep(_POLL_SECONDS)
    return prefix


def _follow(store: Store, ticket: int, timeout: timedelta) -> str:
    try:
        store.wait([f"answer {ticket}"], timeout)
    except dist.DistStoreError as error:
        raise _absence("its first rank", timeout) from error
    prefix = store.get(f"answer {ticket}").decode()
    store.add(f"{prefix}/joined", 1)
    return prefix


def _absence(who: str, timeout: timedelta) -> Exception:
    return dist.DistBackendError(
        f"A new process group timed out after {timeout.total_seconds():g} s waiting for {who}. "
        "Create the same groups in the same order on every rank, or give a longer timeout."
    )
