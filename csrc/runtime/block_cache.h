// The caching logic behind both the device allocator and the pinned one.
//
// Memory comes from the driver in segments, which are split into blocks and merged again. A freed
// block is reused only on the stream that allocated it, where reuse is ordered. If other streams
// used it too, it is held back until they have passed the point at which it was freed.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/SmallVector.h>
#include <c10/util/flat_hash_map.h>

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "spin_lock.h"
#include "streams.h"

namespace openreg {

class BlockCache {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  struct Source {
    OpenregStatus (*alloc)(int device, size_t bytes, void** pointer);
    OpenregStatus (*free)(int device, void* pointer);
  };

  BlockCache(Source source, int device_count);

  // Null if there is no room even after flushing the cache.
  void* allocate(c10::DeviceIndex device, c10::StreamId stream, size_t bytes);

  // Both return false if `pointer` is not a live block of this cache.
  bool free(void* pointer);
  bool record_stream(void* pointer, c10::Stream stream);

  // Returns every wholly free segment to the driver.
  void flush(c10::DeviceIndex device);

  // The device of the segment that holds `pointer`, if any does.
  std::optional<c10::DeviceIndex> device_of(const void* pointer) const;

  // Caps the bytes reserved on a device.
  void set_limit(c10::DeviceIndex device, size_t bytes);
  size_t limit(c10::DeviceIndex device) const;

  Stats stats(c10::DeviceIndex device);
  void reset_accumulated_stats(c10::DeviceIndex device);
  void reset_peak_stats(c10::DeviceIndex device);

 private:
  struct Pool;
  static constexpr size_t kMaxParked = 8;

  enum class State : uint8_t {
    Available,  // in its pool's set
    Allocated,
    Waiting,  // freed, and still in use on other streams
    Parked,   // freed a moment ago, and not merged yet
  };

  struct Block {
    char* address;
    size_t size;
    Pool* pool;
    // Neighbours within the segment.
    Block* before = nullptr;
    Block* after = nullptr;
    size_t requested = 0;
    State state = State::Available;
    int pending_events = 0;
    std::vector<c10::Stream> other_streams;

    bool is_split() const { return before || after; }
  };

  struct SmallestFirst {
    using is_transparent = void;
    bool operator()(const Block* a, const Block* b) const {
      return a->size != b->size ? a->size < b->size : a->address < b->address;
    }
    bool operator()(const Block* block, size_t size) const { return block->size < size; }
  };

  // The free blocks of one device, stream and size class.
  struct Pool {
    c10::DeviceIndex device;
    bool small;
    std::set<Block*, SmallestFirst> blocks;
    // A loop frees and allocates the same few sizes. Parking spares it merging and splitting.
    c10::SmallVector<Block*, kMaxParked> parked;
  };

  struct DeviceState {
    std::array<std::array<Pool, 2>, kStreamsPerDevice> pools;
    Stats stats;
    size_t limit = SIZE_MAX;
  };

  struct Segment {
    size_t size;
    c10::DeviceIndex device;
  };

  struct Pending {
    std::unique_ptr<Event> event;
    Block* block;
  };

  void* try_allocate(Pool& pool, size_t bytes);
  Block* take_parked(Pool& pool, size_t size);
  Block* take_best_fit(Pool& pool, size_t size);
  bool add_segment(Pool& pool, size_t size);
  void split(Block* block, size_t size);

  Block* find_allocated(void* pointer);
  void release(Block* block);
  void release_finished();
  void merge_parked(Pool& pool);
  void absorb(Block* block, Block* neighbour);

  void make_available(Block* block);
  void take_out(Block* block);

  using StatMember = c10::CachingAllocator::StatArray Stats::*;
  void add(StatMember stat, const Pool& pool, size_t amount);
  void subtract(StatMember stat, const Pool& pool, size_t amount);

  const Source source_;
  mutable SpinLock mutex_;
  std::vector<DeviceState> devices_;
  // Every block that is not available, by address.
  ska::flat_hash_map<void*, Block*> taken_;
  std::map<const void*, Segment> segments_;
  // In stream order, so that only the front of each queue has to be polled.
  std::unordered_map<c10::Stream, std::deque<Pending>> pending_;
};

}  // namespace openreg
