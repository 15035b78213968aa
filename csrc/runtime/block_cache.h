// The caching logic behind both the device allocator and the pinned one.
//
// Memory comes from the driver in segments, which are split into blocks and merged again. A freed
// block is reused only on the stream that allocated it, where reuse is ordered. If other streams
// used it too, it is held back until they have passed the point at which it was freed. A graph's
// private pool keeps its segments to itself for as long as the graph lives.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/ArrayRef.h>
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

using PoolId = c10::MempoolId_t;
constexpr PoolId kCommonPool{0, 0};

struct CacheEvent {
  using Action = c10::CachingDeviceAllocator::TraceEntry::Action;

  Action action;
  c10::Device device;  // the CPU for pinned memory
  c10::StreamId stream;
  PoolId pool;
  char* address;
  size_t size;
  size_t requested;
  // For a free: the streams of record_stream, which the block's reuse will wait for.
  c10::ArrayRef<c10::Stream> other_streams;
  const c10::CachingDeviceAllocator::DeviceStats& stats;
};

class BlockCache {
 public:
  using Stats = c10::CachingDeviceAllocator::DeviceStats;

  struct Source {
    OpenregStatus (*alloc)(int device, size_t bytes, void** pointer);
    OpenregStatus (*free)(int device, void* pointer);
  };

  // Blocks are multiples of `unit`, which is a power of two.
  BlockCache(Source source, c10::DeviceType type, int device_count, size_t unit);

  // Null if there is no room even after flushing the cache. The block has `spare` more bytes, which
  // the statistics leave out.
  void* allocate(c10::DeviceIndex device, c10::StreamId stream, size_t bytes, size_t spare = 0);

  void count_out_of_memory(c10::Stream stream, size_t bytes);

  // Both return false if `pointer` is not a live block of this cache.
  bool free(void* pointer);
  bool record_stream(void* pointer, c10::Stream stream);

  // Returns every wholly free segment to the driver.
  void flush(c10::DeviceIndex device);

  // A private pool's segments are not flushed while it has users.
  void add_pool_users(PoolId pool, int count);
  // Where allocations on `stream` come from.
  void use_pool(c10::Stream stream, PoolId pool);
  // Unset if `pointer` is not a live block.
  std::optional<PoolId> pool_of(void* pointer);

  // Each segment with its blocks, in the order of their addresses.
  std::vector<c10::CachingDeviceAllocator::SegmentInfo> snapshot();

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
    size_t counted = 0;  // its size without the spare bytes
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
    c10::StreamId stream;
    PoolId id;
    bool small;
    size_t segments = 0;
    std::set<Block*, SmallestFirst> blocks;
    // A loop frees and allocates the same few sizes. Parking spares it merging and splitting.
    c10::SmallVector<Block*, kMaxParked> parked;
  };

  using Pools = std::array<Pool, 2>;

  struct DeviceState {
    std::map<std::pair<PoolId, c10::StreamId>, Pools> pools;
    // The pools that each stream allocates from. Null stands for common ones not looked up yet.
    std::array<Pools*, kStreamsPerDevice> in_use{};
    Stats stats;
    // Like the statistic, but never reset.
    size_t peak_active = 0;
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

  Pools& pools_for(c10::DeviceIndex device, c10::StreamId stream, PoolId id);
  void* try_allocate(c10::DeviceIndex device, c10::StreamId stream, size_t bytes, size_t spare);
  Block* take_parked(Pool& pool, size_t size);
  Block* take_best_fit(Pool& pool, size_t size);
  bool add_segment(Pool& pool, size_t size);
  void trim(Pool& pool, size_t wanted);
  void* remove_segment(Block* whole);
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

  void report(CacheEvent::Action action, const Block& block);

  const Source source_;
  const c10::DeviceType type_;
  const size_t unit_;
  mutable SpinLock mutex_;
  std::vector<DeviceState> devices_;
  // Every block that is not available, by address.
  ska::flat_hash_map<void*, Block*> taken_;
  std::map<const void*, Segment> segments_;
  std::map<PoolId, int> pool_users_;
  // In stream order, so that only the front of each queue has to be polled.
  std::unordered_map<c10::Stream, std::deque<Pending>> pending_;
};

}  // namespace openreg
