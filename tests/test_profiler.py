import json
import pickle

import pytest
import torch
from torch.autograd import DeviceType
from torch.cuda import _memory_viz
from torch.profiler import ProfilerActivity, profile, schedule

from tests.helpers import BUSY, D

device = torch.openreg
BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]


def on_device(profiler):
    return [event for event in profiler.events() if event.device_type == DeviceType.PrivateUse1]


def test_the_table_has_device_time_and_memory():
    weight = torch.ones(64, 64, device=D, requires_grad=True)
    with profile(profile_memory=True) as profiler:
        (weight @ weight).sum().backward()
    rows = {row.key: row for row in profiler.key_averages()}
    assert rows["mm kernel"].count == 3
    assert rows["aten::mm"].device_time_total == pytest.approx(rows["mm kernel"].device_time_total)
    assert rows["MmBackward0"].device_time_total > 0
    assert rows["aten::mm"].device_memory_usage == 3 * weight.nbytes
    assert "Self OPENREG" in profiler.key_averages().table(sort_by="self_device_time_total")


def test_the_trace_has_streams_and_copies_where_they_ran(tmp_path):
    side, pinned = device.Stream(1), torch.ones(256).pin_memory()
    with profile(activities=BOTH) as profiler, side:
        device._sleep(BUSY // 10)
        pinned.to(f"{D}:1", non_blocking=True).neg().cpu()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    work = sorted(
        (e for e in events if e.get("cat") in ("kernel", "gpu_memcpy")), key=lambda e: e["ts"]
    )
    assert [event["name"] for event in work] == [
        "openreg::sleep kernel",
        "Memcpy HtoD (Pinned -> Device)",
        "neg kernel",
        "Memcpy DtoH (Device -> Pageable)",
    ]
    assert {(event["pid"], event["tid"]) for event in work} == {(1, side.stream_id)}
    assert work[1]["args"]["bytes"] == 1024 and work[1]["ts"] >= work[0]["ts"] + BUSY // 10_000


def test_only_a_schedules_active_steps_count():
    x, counts = torch.ones(2, device=D), []
    with profile(
        activities=BOTH,
        schedule=schedule(wait=1, warmup=1, active=2, repeat=2),
        on_trace_ready=lambda done: counts.append(len(on_device(done))),
    ) as profiler:
        for _ in range(8):
            x.neg()
            profiler.step()
    assert counts == [2, 2]


def test_the_device_is_left_out_unless_asked_for():
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        torch.ones(2, device=D)
    assert profiler.events() and not on_device(profiler)


def test_memory_summary():
    held = torch.empty(3 << 20, dtype=torch.uint8, device=f"{D}:1")
    lines = device.memory_summary(held.device).splitlines()
    assert "openreg:1" in lines[0]
    assert next(line for line in lines if "Allocated memory" in line).split()[2:4] == ["3.0", "MiB"]
    assert "small pool" not in device.memory_summary(abbreviated=True)


@pytest.fixture
def history():
    device.empty_cache()
    yield device.memory._record_memory_history
    device.memory._record_memory_history(None)


def test_a_snapshot_opens_in_torchs_viewer(history, tmp_path):
    history()
    kept = torch.ones(1 << 20, device=D)
    kept + 1
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 50, device=D)
    device.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())

    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    (block,) = (block for block in blocks if block["address"] == kept.data_ptr())
    assert (block["state"], block["requested_size"]) == ("active_allocated", kept.nbytes)
    assert block["frames"][0]["name"] == "test_a_snapshot_opens_in_torchs_viewer"
    large = [entry["action"] for entry in snapshot["device_traces"][0] if entry["size"] >= 4 << 20]
    assert large == ["segment_alloc", "alloc", "alloc", "free_requested", "free_completed", "oom"]
    assert "total_allocated" in _memory_viz.segsum(snapshot)
    assert "raise OutOfMemoryError" in _memory_viz.trace(snapshot)
    assert "<html" in _memory_viz.trace_plot(snapshot)
    assert "test_profiler.py" in _memory_viz.memory(snapshot, format_flamegraph=str)


def test_history_keeps_only_the_latest_entries(history):
    history(max_entries=3)
    for size in range(1, 50):
        torch.empty(size, dtype=torch.uint8, device=D)
    assert [entry["size"] for entry in device.memory._snapshot()["device_traces"][0]] == [49] * 3
