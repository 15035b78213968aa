#include <torch/csrc/profiler/combined_traceback.h>

#include <chrono>
#include <deque>

#include "../runtime/allocator.h"
#include "../runtime/observers.h"
#include "tools.h"

namespace openreg {
namespace {

using namespace py::literals;
using Action = CacheEvent::Action;
using Stack = std::shared_ptr<torch::CapturedTraceback>;

struct Entry {
  Action action;
  c10::StreamId stream;
  PoolId pool;
  uintptr_t address;
  size_t size;
  size_t device_free;
  int64_t microseconds;
  Stack stack;
};

// Gathered before the cache is locked, since that takes the GIL.
thread_local Stack current_stack;

struct History final : Observer {
  void gather(bool is_wanted) {
    current_stack = is_wanted ? torch::CapturedTraceback::gather(true, false, false) : nullptr;
  }
  void allocating(c10::DeviceIndex, size_t) override { gather(with_stacks); }
  void freeing() noexcept override { gather(at_frees); }

  void cache_changed(const CacheEvent& event) noexcept override {
    if (event.device.is_cpu()) return;
    const auto address = reinterpret_cast<uintptr_t>(event.address);
    const size_t device_free =
        event.action == Action::OOM ? device_info(event.device.index()).free_memory : 0;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const std::lock_guard lock(mutex);
    if (event.action == Action::ALLOC) live[address] = current_stack;
    if (event.action == Action::FREE_COMPLETED) live.erase(address);
    auto& trace = traces[event.device.index()];
    trace.push_back({event.action, event.stream, event.pool, address, event.requested, device_free,
                     now / std::chrono::microseconds(1),
                     event.action == Action::SEGMENT_FREE ? nullptr : current_stack});
    while (trace.size() > max_entries) trace.pop_front();
  }

  std::atomic<bool> with_stacks = false;
  std::atomic<bool> at_frees = false;
  std::mutex mutex;
  size_t max_entries = 0;
  std::array<std::deque<Entry>, kMaxDevices> traces;
  std::unordered_map<uintptr_t, Stack> live;
};

History& history = *new History;

// Gives each dict its "frames". Symbolizing all at once shares the work on common frames.
class Frames {
 public:
  py::dict add(py::dict owner, const Stack& stack) {
    owner["frames"] = py::list();
    if (stack) {
      owners_.push_back(owner);
      stacks_.push_back(stack.get());
    }
    return owner;
  }

  void fill() {
    const torch::SymbolizedTracebacks symbols = torch::symbolize(stacks_);
    std::vector<py::dict> frames;
    for (const auto& frame : symbols.all_frames) {
      frames.emplace_back("filename"_a = frame.filename, "line"_a = frame.lineno,
                          "name"_a = frame.funcname);
    }
    for (size_t i = 0; i < owners_.size(); ++i) {
      py::list list = owners_[i]["frames"];
      for (uint64_t index : symbols.tracebacks[i]) list.append(frames[index]);
    }
  }

 private:
  std::vector<py::dict> owners_;
  std::vector<torch::CapturedTraceback*> stacks_;
};

const char* name_of(Action action) {
  switch (action) {
    case Action::ALLOC:
      return "alloc";
    case Action::FREE_REQUESTED:
      return "free_requested";
    case Action::FREE_COMPLETED:
      return "free_completed";
    case Action::SEGMENT_ALLOC:
      return "segment_alloc";
    case Action::SEGMENT_FREE:
      return "segment_free";
    default:
      return "oom";
  }
}

py::dict describe(const Entry& entry) {
  py::dict described("action"_a = name_of(entry.action), "size"_a = entry.size,
                     "stream"_a = entry.stream, "pool_id"_a = entry.pool,
                     "time_us"_a = entry.microseconds);
  if (entry.action == Action::OOM) {
    described["device_free"] = entry.device_free;
  } else {
    described["addr"] = entry.address;
  }
  return described;
}

py::dict describe(const c10::CachingDeviceAllocator::SegmentInfo& segment,
                  std::unordered_map<uintptr_t, Stack>& live, Frames& frames) {
  py::list blocks;
  size_t address = segment.address, allocated = 0, active = 0, requested = 0;
  for (const auto& block : segment.blocks) {
    const char* state =
        block.allocated ? "active_allocated" : (block.active ? "active_awaiting_free" : "inactive");
    blocks.append(frames.add(py::dict("address"_a = address, "size"_a = block.size,
                                      "requested_size"_a = block.requested_size, "state"_a = state),
                             live[address]));
    address += block.size;
    allocated += block.allocated * block.size;
    active += block.active * block.size;
    requested += block.requested_size;
  }
  return py::dict("device"_a = +segment.device, "address"_a = segment.address,
                  "total_size"_a = segment.total_size, "allocated_size"_a = allocated,
                  "active_size"_a = active, "requested_size"_a = requested,
                  "stream"_a = reinterpret_cast<intptr_t>(segment.stream),
                  "segment_type"_a = segment.is_large ? "large" : "small",
                  "segment_pool_id"_a = segment.owner_private_pool_id, "is_expandable"_a = false,
                  "frames"_a = py::list(), "blocks"_a = blocks);
}

}  // namespace

void start_memory_history(size_t entries, bool with_stacks, bool at_frees) {
  {
    const std::lock_guard lock(history.mutex);
    history.max_entries = entries;
  }
  history.with_stacks = with_stacks;
  history.at_frees = at_frees;
  add_observer(history);
}

void stop_memory_history() {
  remove_observer(history);
  const std::lock_guard lock(history.mutex);
  history.traces = {};
  history.live.clear();
}

py::dict memory_snapshot() {
  initialize();
  const auto all_segments = device_cache().snapshot();
  std::unique_lock lock(history.mutex);
  const auto all_traces = history.traces;
  auto live = history.live;
  lock.unlock();

  Frames frames;
  py::list segments, traces;
  for (const auto& segment : all_segments) segments.append(describe(segment, live, frames));
  for (c10::DeviceIndex device = 0; device < device_count(); ++device) {
    py::list trace;
    for (const Entry& entry : all_traces[device])
      trace.append(frames.add(describe(entry), entry.stack));
    traces.append(trace);
  }
  frames.fill();
  return py::dict("segments"_a = segments, "device_traces"_a = traces);
}

}  // namespace openreg
