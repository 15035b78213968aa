#include "allocator.h"

#include "thread_state.h"

namespace openreg {
namespace {

using c10::CachingAllocator::format_size;

// In a forked child the cache's lock may be held by a thread that no longer exists.
void free_block(void* block) {
  if (block && !is_in_bad_fork()) device_cache().free(block);
}

[[noreturn, gnu::cold]] void out_of_memory(c10::DeviceIndex device, size_t bytes) {
  const OpenregDeviceInfo info = device_info(device);
  const auto stats = device_cache().stats(device);
  const size_t allocated = stats.allocated_bytes[0].current;
  const size_t reserved = stats.reserved_bytes[0].current;
  const size_t limit = device_cache().limit(device);
  TORCH_CHECK_WITH(
      OutOfMemoryError, false, c10::get_privateuse1_backend(), " out of memory. Tried to allocate ",
      format_size(bytes), ". Device ", static_cast<int>(device), " has a total capacity of ",
      format_size(info.total_memory), " of which ", format_size(info.free_memory), " is free. ",
      limit < info.total_memory ? format_size(limit) + " allowed; " : "", format_size(allocated),
      " is allocated by PyTorch, and ", format_size(reserved - allocated),
      " is reserved by PyTorch but unallocated. Free some tensors or use smaller ones.");
}

c10::DataPtr allocate_on(c10::DeviceIndex device, size_t bytes) {
  return own_block(bytes ? allocate_block(device, bytes) : nullptr, device);
}

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    initialize();
    return allocate_on(current_device(), bytes);
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_block; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    copy_within_device(current_device(), to, from, bytes);
  }

  bool initialized() override { return is_initialized(); }

  void emptyCache(c10::MempoolId_t) override {
    initialize();
    for (c10::DeviceIndex device = 0; device < device_count(); ++device) {
      device_cache().flush(device);
    }
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    initialize();
    device_cache().record_stream(data.get(), stream);
  }

  BlockCache::Stats getDeviceStats(c10::DeviceIndex device) override {
    return device_cache().stats(checked_device(device));
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    device_cache().reset_accumulated_stats(checked_device(device));
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    device_cache().reset_peak_stats(checked_device(device));
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const OpenregDeviceInfo info = device_info(device);
    return {info.free_memory, info.total_memory};
  }
};

}  // namespace

// The runtime's singletons are never destroyed, because tensors can outlive static destructors.
c10::DeviceAllocator* device_allocator() {
  static auto* allocator = new DeviceAllocator;
  return allocator;
}

BlockCache& device_cache() {
  static auto* cache = new BlockCache({driver().alloc, driver().free}, device_count());
  return *cache;
}

void* allocate_block(c10::DeviceIndex device, size_t bytes) {
  void* block = device_cache().allocate(device, thread_state.stream_ids[device], bytes);
  if (!block) out_of_memory(device, bytes);
  return block;
}

c10::DataPtr own_block(void* block, c10::DeviceIndex device) {
  return {block, block, free_block, c10::Device(kDeviceType, device)};
}

c10::Storage new_storage(c10::DeviceIndex device, size_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, allocate_on(device, bytes), device_allocator(),
          /*resizable=*/true};
}

void copy_within_device(c10::DeviceIndex device, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const c10::Stream stream = current_stream(device);
  // Mapped memory is also written by kernels on the host, which leave nothing in the stream.
  const bool on_host = host_offset().has_value();
  if (on_host) synchronize(stream);
  check(driver().copy(device, to, from, bytes, OPENREG_DEVICE_TO_DEVICE,
                      on_host ? nullptr : native_stream(stream)));
}

void resize_storage(c10::StorageImpl& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  initialize();
  const c10::DeviceIndex device = storage.device().index();
  c10::DataPtr resized = allocate_on(device, bytes);
  if (storage.data()) {
    copy_within_device(device, resized.get(), storage.data(), std::min(bytes, storage.nbytes()));
  }
  storage.set_data_ptr(std::move(resized));
  storage.set_nbytes(bytes);
}

}  // namespace openreg
