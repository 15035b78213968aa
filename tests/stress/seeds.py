import pytest


def seeded(quick, long):
    """Run a test on `quick` seeds, and under `make test-full` on `long` more."""
    return pytest.mark.parametrize(
        "seeds",
        [range(quick), pytest.param(range(quick, quick + long), marks=pytest.mark.slow)],
        ids=["quick", "long"],
    )


def random_view(rng, tensor):
    """Return a function that takes the same strided view of any tensor of this shape."""
    slices = []
    for size in tensor.shape:
        start = rng.randrange(size)
        slices.append(slice(start, rng.randint(start + 1, size), rng.randint(1, 3)))
    order = rng.sample(range(tensor.dim()), tensor.dim())
    return lambda other: other[tuple(slices)].permute(order)
