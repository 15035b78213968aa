import pytest
import torch
from hypothesis import settings

import openreg

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# The harder case, and every other backend's. Tests in processes of their own have the default.
torch.autograd.set_multithreading_enabled(True)


@pytest.fixture(autouse=True)
def strict_and_seeded():
    previous = openreg.set_fallback_policy("error")
    openreg.reset_fallback_counts()
    torch.manual_seed(0)
    yield
    openreg.set_fallback_policy(previous)
