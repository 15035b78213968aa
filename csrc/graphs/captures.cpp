// The captures in progress: which stream belongs to which, and what they refuse.
#include <c10/util/ScopeExit.h>

#include "../aten/parts.h"
#include "../runtime/observers.h"
#include "../runtime/waits.h"
#include "capture.h"

namespace openreg {
namespace {

// Set while a captured launch has its one run, in which it is an ordinary launch.
thread_local bool is_running_captured = false;

struct Captures final : Observer {
  // Never held during a kernel or a wait. Recording may allocate, which comes back here.
  std::recursive_mutex mutex;
  std::vector<std::shared_ptr<Capture>> all;

  std::shared_ptr<Capture> on(c10::Stream stream) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(all, [&](auto& one) { return one->has(stream); });
    return found == all.end() ? nullptr : *found;
  }

  bool captures(const Launch& launch) override {
    const std::lock_guard lock(mutex);
    const std::string& op = launch.op().name();
    for (const Operand& operand : launch.operands()) {
      const c10::TensorImpl& tensor = *operand.tensor;
      const auto capture = tensor.is_cpu() ? nullptr : on(current_stream(tensor.get_device()));
      if (!capture) continue;
      if (!is_dense(tensor)) capture->refuse(op + " has a sparse or nested operand.");
      if (tensor.device() != launch.device()) capture->refuse(op + " spans two devices.");
    }
    const auto capture = on(launch.stream());
    if (!capture) return false;
    if (program::host_side(launch) && !program::copies_in_background(launch)) {
      capture->refuse("a copy to or from the CPU needs pinned memory and non_blocking=True.");
    }
    if (program::waits_for(launch)) {
      capture->refuse(op + " makes the host wait for a value, as .item() and nonzero() do. " +
                      "Move it out of the capture.");
    }
    return launch.runs_kernel() && !is_running_captured;
  }

  void allocated(c10::Stream stream, void* block, size_t, size_t) override {
    const std::lock_guard lock(mutex);
    if (const auto capture = on(stream)) capture->note_allocation(block);
  }

  void stream_waited(c10::Stream stream, const Clock& work) override {
    const std::lock_guard lock(mutex);
    for (const auto& capture : all) {
      if (!capture->is_part_of(work) || capture->has(stream)) continue;
      if (on(stream)) capture->refuse("one capture cannot wait for another.");
      capture->join(stream);
    }
  }

  void host_waiting(Wait, const Clock& work) override {
    const std::lock_guard lock(mutex);
    for (const auto& capture : all) {
      if (!capture->is_part_of(work)) continue;
      capture->refuse("the host cannot synchronize with captured work, or query it.");
    }
  }
};

Captures& captures = *new Captures;

}  // namespace

bool is_capturing(c10::Stream stream) {
  return is_observed() && captures.on(stream);
}

void capture(const Launch& launch, c10::Stack& stack, BoxedCall call) {
  const c10::OperatorHandle& op = launch.op().handle();
  if (!call) {
    call = [op](c10::Stack& values) {
      op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), &values);
    };
  }
  const c10::Stack arguments = torch::jit::last(stack, op.schema().arguments().size()).vec();
  const std::shared_ptr<Capture> capture = captures.on(launch.stream());
  TORCH_CHECK(capture, "The capture was ended by another thread during ", launch.op().name(), ".");
  launch.wait();
  {
    const std::lock_guard lock(captures.mutex);
    capture->save_what_it_changes(launch, arguments);
  }
  is_running_captured = true;
  const auto leave = c10::make_scope_exit([] { is_running_captured = false; });
  call(stack);

  const c10::Stack results = torch::jit::last(stack, op.schema().returns().size()).vec();
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  const std::lock_guard lock(captures.mutex);
  capture->record(launch, std::move(call), arguments, results);
}

std::shared_ptr<Capture> begin_capture(PoolId pool) {
  const c10::Stream stream = current_stream();
  TORCH_CHECK(stream.id() != 0, "Graphs must be captured on a non-default stream, though they can ",
              "be replayed on any. Capture under `with torch.Stream():`.");
  TORCH_CHECK(!is_capturing(stream), "This stream is already capturing. End that capture first.");
  // The capture's own run must neither read unfinished inputs nor be blamed for doing so.
  synchronize_device(stream.device_index());
  const std::lock_guard lock(captures.mutex);
  {
    const LockedOrdering ordering;
    const Clock earlier = ordering->mark_device(stream.device_index());
    if (captures.all.empty()) ordering->host_waits(earlier);
  }
  notify(&Observer::host_waited);
  add_observer(captures);
  return captures.all.emplace_back(std::make_shared<Capture>(stream, pool));
}

Recording end_capture(const std::shared_ptr<Capture>& capture) {
  {
    const std::lock_guard lock(captures.mutex);
    std::erase(captures.all, capture);
    if (captures.all.empty()) remove_observer(captures);
  }
  return capture->finish();
}

}  // namespace openreg
