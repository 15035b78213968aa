#include "allocator.h"

#include <ATen/ops/copy_ops.h>

#include "observers.h"
#include "thread_state.h"

namespace openreg {
namespace {

using c10::CachingAllocator::format_size;

// CUDA's, so that memory figures look like a GPU's.
constexpr size_t kBlockUnit = 512;

void free_block(void* block) {
  if (block) try_free_block(block);
}

// As an op, so that it is ordered, observed and captured like any other copy.
void copy_bytes(c10::Storage to, c10::Storage from, size_t bytes) {
  if (bytes == 0) return;
  at::Tensor target = bytes_of(std::move(to), bytes);
  at::_ops::copy_::redispatch(c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), target,
                              bytes_of(std::move(from), bytes), /*non_blocking=*/false);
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
    const c10::Device device(kDeviceType, device_cache().device_of(to).value_or(current_device()));
    copy_bytes(storage_at(to, bytes, device), storage_at(from, bytes, device), bytes);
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
  static auto* cache =
      new BlockCache({driver().alloc, driver().free}, kDeviceType, device_count(), kBlockUnit);
  return *cache;
}

void out_of_memory(c10::DeviceIndex device, size_t bytes) {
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

void* allocate_block(c10::DeviceIndex device, size_t bytes) {
  const c10::StreamId stream = thread_state.stream_ids[device];
  const size_t spare = is_sanitizing.load(std::memory_order_relaxed) ? kGuardBytes : 0;
  notify(&Observer::allocating, device, bytes);
  void* block = device_cache().allocate(device, stream, bytes, spare);
  if (!block) out_of_memory(device, bytes);
  if (is_observed()) notify(&Observer::allocated, make_stream(device, stream), block, bytes, spare);
  return block;
}

// In a forked child the cache's lock may be held by a thread that no longer exists.
bool try_free_block(void* block) {
  if (!is_initialized()) return false;
  notify(&Observer::freeing);
  return device_cache().free(block);
}

c10::DataPtr own_block(void* block, c10::DeviceIndex device) {
  return {block, block, free_block, c10::Device(kDeviceType, device)};
}

c10::Storage new_storage(c10::DeviceIndex device, size_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, allocate_on(device, bytes), device_allocator(),
          /*resizable=*/true};
}

c10::Storage storage_at(const void* address, size_t bytes, c10::Device device) {
  return {c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(const_cast<void*>(address), device)};
}

at::Tensor bytes_of(c10::Storage storage, size_t bytes) {
  const c10::DispatchKeySet keys(
      c10::computeDispatchKey(at::kByte, at::kStrided, storage.device()));
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                               caffe2::TypeMeta::Make<uint8_t>());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({static_cast<int64_t>(bytes)});
  return tensor;
}

void resize_storage(c10::StorageImpl& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  initialize();
  const c10::DeviceIndex device = storage.device().index();
  c10::DataPtr resized = allocate_on(device, bytes);
  if (storage.data()) {
    copy_bytes(storage_at(resized.get(), bytes, storage.device()),
               c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(&storage),
               std::min(bytes, storage.nbytes()));
  }
  storage.set_data_ptr(std::move(resized));
  storage.set_nbytes(bytes);
}

}  // namespace openreg
