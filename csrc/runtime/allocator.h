// The device and pinned allocators, as PyTorch sees them.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>

#include "block_cache.h"

namespace openreg {

c10::DeviceAllocator* device_allocator();
BlockCache& device_cache();

// On `device` and its current stream. Throws c10::OutOfMemoryError with the sizes.
void* allocate_block(c10::DeviceIndex device, size_t bytes);

[[noreturn]] void out_of_memory(c10::DeviceIndex device, size_t bytes);

// Returns false if `block` is not one from allocate_block.
bool try_free_block(void* block);

// Takes ownership of a block from allocate_block.
c10::DataPtr own_block(void* block, c10::DeviceIndex device);

c10::Storage new_storage(c10::DeviceIndex device, size_t bytes);

// Keeps the contents and the storage's identity, so that views survive.
void resize_storage(c10::StorageImpl& storage, size_t bytes);

// A storage that does not own its memory.
c10::Storage storage_at(const void* address, size_t bytes, c10::Device device);

// A tensor of a storage's first bytes.
at::Tensor bytes_of(c10::Storage storage, size_t bytes);

at::HostAllocator* pinned_allocator();
bool is_pinned(const void* pointer);
bool owns_pinned_block(const c10::Storage& storage);

}  // namespace openreg
