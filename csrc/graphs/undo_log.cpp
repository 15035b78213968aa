#include "undo_log.h"

#include <c10/core/CPUAllocator.h>

#include "../runtime/allocator.h"

namespace openreg {
namespace {

void move_bytes(const c10::Storage& to, const c10::Storage& from) {
  const size_t bytes = std::min(to.nbytes(), from.nbytes());
  if (bytes == 0) return;
  if (to.device() == from.device()) {
    std::memcpy(to.mutable_data(), from.data(), bytes);
    return;
  }
  const bool is_upload = from.device().is_cpu();
  check(driver().copy((is_upload ? to : from).device().index(), to.mutable_data(), from.data(),
                      bytes, is_upload ? OPENREG_HOST_TO_DEVICE : OPENREG_DEVICE_TO_HOST, nullptr));
}

}  // namespace

void UndoLog::save(const c10::Storage& storage) {
  if (storages_.contains(storage.unsafeGetStorageImpl())) return;
  c10::Storage copy(c10::Storage::use_byte_size_t(), storage.nbytes(), c10::GetCPUAllocator());
  move_bytes(copy, storage);
  storages_.emplace(storage.unsafeGetStorageImpl(), Saved{storage, std::move(copy)});
}

void UndoLog::save(at::Generator generator) {
  if (std::ranges::count(generators_, generator, &decltype(generators_)::value_type::first)) return;
  generators_.emplace_back(generator, generator.get_state());
}

void UndoLog::restore() {
  for (const auto& [key, saved] : storages_) move_bytes(saved.storage, saved.copy);
  for (auto& [generator, state] : generators_) generator.set_state(state);
}

}  // namespace openreg
