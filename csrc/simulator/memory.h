// Simulated device memory: two address ranges a fixed distance apart. Pointers into the first are
// handed out and can never be read. The second holds the bytes, and only kernels see it.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

namespace simulator {

class Memory {
 public:
  // Reserves address space only. Throws std::system_error if the process may not have that much.
  Memory(int device_count, size_t capacity);

  // Null if the device is full.
  void* allocate(int device, size_t bytes);
  void free(int device, void* pointer);

  size_t capacity() const { return capacity_; }
  size_t used(int device) const;
  ptrdiff_t host_offset() const { return static_cast<ptrdiff_t>(span_); }

 private:
  const size_t capacity_;
  const size_t span_;
  char* base_;

  mutable std::mutex mutex_;
  std::vector<size_t> used_;
  std::map<char*, size_t> allocations_;
  char* search_from_;
};

}  // namespace simulator
