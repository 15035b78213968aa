#include "lending_allocator.h"

#include <c10/core/CPUAllocator.h>

#include "allocator.h"
#include "thread_state.h"

namespace openreg {
namespace {

c10::Allocator* host_allocator = nullptr;
ptrdiff_t to_host = 0;

void* device_address(void* host_address) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(host_address) - to_host);
}

void free_lent(void* pointer) {
  try_free_block(device_address(pointer));
}

// oneDNN frees by bare address, so this one has to find out whose memory it is.
void free_raw(void* pointer) {
  if (!try_free_block(device_address(pointer))) host_allocator->raw_deallocate(pointer);
}

class LendingAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const ThreadState& thread = thread_state;
    if (!thread.lending || bytes == 0) return host_allocator->allocate(bytes);
    void* pointer = static_cast<char*>(allocate_block(thread.device, bytes)) + to_host;
    return {pointer, pointer, free_lent, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_raw; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void install_lending_allocator() {
  to_host = host_offset().value();
  host_allocator = c10::GetCPUAllocator();
  c10::SetCPUAllocator(new LendingAllocator);
}

bool reclaim(c10::StorageImpl& host, c10::StorageImpl& device_storage, c10::DeviceIndex device) {
  c10::DataPtr& memory = host._mutable_data_ptr_no_checks();
  if (memory && memory.get_deleter() != free_lent) return false;
  void* block = memory ? device_address(memory.release_context()) : nullptr;
  device_storage.set_data_ptr_noswap(own_block(block, device));
  device_storage.set_nbytes(host.nbytes());
  device_storage.set_allocator(device_allocator());
  return true;
}

}  // namespace openreg
