"""Joins a rank's pytest run to its job, on the backend that OPENREG_BACKEND names."""

import importlib
import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from openreg_sdk import settings

importlib.import_module(settings.BACKEND.text())

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
INDEX = dist.get_node_local_rank() % torch.accelerator.device_count()
DEVICE = torch.device(torch.accelerator.current_accelerator().type, INDEX)
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE


@pytest.fixture(scope="session", autouse=True)
def job():
    torch.accelerator.set_device_index(DEVICE)
    if os.environ.get("AUTOGRAD_THREADS"):  # as every other backend has
        torch.autograd.set_multithreading_enabled(True)
    bound = {"device_id": DEVICE} if os.environ.get("BIND_DEVICE") else {}
    dist.init_process_group(timeout=timedelta(seconds=90), **bound)
    yield
    dist.barrier()
    dist.destroy_process_group()


@pytest.fixture
def shared_folder(tmp_path):
    folders = [tmp_path]
    dist.broadcast_object_list(folders, src=0)
    return folders[0]
