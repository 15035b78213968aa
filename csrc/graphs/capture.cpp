#include "capture.h"

#include "../aten/boxed_values.h"
#include "../aten/transfer.h"
#include "../runtime/allocator.h"
#include "../runtime/generator.h"
#include "../runtime/observers.h"
#include "../runtime/waits.h"

namespace openreg {

Capture::Capture(c10::Stream origin, PoolId pool)
    : pool_(pool), start_(LockedOrdering()->now(origin)) {
  join(origin);
}

bool Capture::has(c10::Stream stream) const {
  return std::ranges::count(streams_, stream, &Member::stream) > 0;
}

void Capture::join(c10::Stream stream) {
  streams_.push_back({stream});
  device_cache().use_pool(stream, pool_);
  undo_.save(default_generator(stream.device_index()));
}

void Capture::refuse(const std::string& what) {
  const std::string message = c10::str("Operation not permitted when stream is capturing: ", what);
  if (failure_.empty()) failure_ = message;
  TORCH_CHECK(false, message);
}

void Capture::save_what_it_changes(const Launch& launch, const c10::Stack& arguments) {
  for (const Operand& operand : launch.operands()) {
    const c10::Storage& storage = operand.tensor->unsafe_storage();
    if (operand.written && !own_blocks_.contains(storage.data())) undo_.save(storage);
  }
  for (const c10::IValue& value : arguments) {
    if (value.isGenerator()) undo_.save(value.toGenerator());
  }
}

at::Tensor Capture::freeze(const at::Tensor& tensor, bool is_copied) {
  if (!tensor.defined() || tensor._is_zerotensor()) return tensor;
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (impl.is_wrapped_number()) return tensor;
  // As on a GPU, a number on the host is passed by value, and only a copy reads the host again.
  if (tensor.is_cpu() && !is_copied) return tensor.detach().clone();

  const c10::Storage& storage = tensor.storage();
  void* address = const_cast<void*>(storage.data());
  const bool is_input = address && (tensor.is_cpu() || device_cache().pool_of(address) != pool_);
  if (is_input) recording_.inputs.try_emplace(storage.unsafeGetStorageImpl(), storage, address);
  at::Tensor frozen =
      alias_on(impl, is_input ? storage : storage_at(address, storage.nbytes(), tensor.device()));
  mirror_requires_grad(*frozen.unsafeGetTensorImpl(), impl);
  return frozen;
}

void Capture::record(const Launch& launch, BoxedCall call, const c10::Stack& arguments,
                     const c10::Stack& results) {
  std::unordered_map<const c10::TensorImpl*, at::Tensor> frozen;
  const auto freeze_all = [&](c10::Stack values) {
    for (c10::IValue& value : values) {
      value = map_tensors(value, [&](const at::Tensor& tensor) {
        const auto [entry, is_new] = frozen.try_emplace(tensor.unsafeGetTensorImpl());
        if (is_new) entry->second = freeze(tensor, program::host_side(launch));
        return entry->second;
      });
    }
    return values;
  };
  recording_.nodes.emplace_back(launch.op(), std::move(call), freeze_all(arguments),
                                freeze_all(results));
  std::ranges::find(streams_, launch.stream(), &Member::stream)->last_launch =
      LockedOrdering()->now(launch.stream());
}

Recording Capture::finish() {
  const Clock joined = LockedOrdering()->mark(origin());
  for (const auto& [stream, last_launch] : streams_) {
    device_cache().use_pool(stream, kCommonPool);
    if (failure_.empty() && last_launch && !joined.includes(*last_launch)) {
      failure_ = c10::str("Stream ", stream.id(), " has unjoined work. Before the capture ends, ",
                          "make the capturing stream wait for it with wait_stream().");
    }
  }
  // On a GPU nothing would have run, so nothing can race with the capture's own run.
  for (const Member& member : streams_) {
    openreg::synchronize(member.stream);
    const LockedOrdering ordering;
    ordering->host_waits(ordering->mark(member.stream));
  }
  notify(&Observer::host_waited);
  undo_.restore();
  TORCH_CHECK(failure_.empty(), "The graph's capture failed. ", failure_);
  return std::move(recording_);
}

}  // namespace openreg
