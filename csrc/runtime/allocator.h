// The device and pinned allocators, as PyTorch sees them.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>

#include "block_cache.h"

namespace openreg {

c10::DeviceAllocator* device_allocator();
BlockCache& device_cache();

// On `device` and its current stream. Throws c10::OutOfMemoryError with the sizes.
void* allocate_block(c10::DeviceIndex device, size_t bytes);

// Takes ownership of a block from allocate_block.
c10::DataPtr own_block(void* block, c10::DeviceIndex device);

c10::Storage new_storage(c10::DeviceIndex device, size_t bytes);

// Keeps the contents and the storage's identity, so that views survive.
void resize_storage(c10::StorageImpl& storage, size_t bytes);

// A device-to-device copy on the device's current stream.
void copy_within_device(c10::DeviceIndex device, void* to, const void* from, size_t bytes);

at::HostAllocator* pinned_allocator();
bool is_pinned(const void* pointer);

}  // namespace openreg
