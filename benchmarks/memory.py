"""Peak host memory of a load, each in a new process."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

from benchmarks.models import Load

_STEPS = 3


def _peak_bytes(load: Load, device: str) -> int:
    if device != "cpu":
        import openreg  # noqa: F401

    step = load.on(device)
    for _ in range(_STEPS):
        step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def peak_bytes(load: Load, device: str) -> int:
    """Return the peak resident size of a process that builds the model and runs a few steps."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "transformers.modeling_utils"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_peak_bytes, load, device).result()
