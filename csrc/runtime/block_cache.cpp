#include "block_cache.h"

#include <algorithm>

#include "gil.h"
#include "observers.h"

namespace openreg {
namespace {

using c10::CachingAllocator::Stat;
using c10::CachingAllocator::StatType;
using Stats = BlockCache::Stats;
using Action = CacheEvent::Action;

// CUDA's sizes, so that memory figures look like a GPU's.
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kLargestSmallBlock = kMiB;
constexpr size_t kSegmentUnit = 2 * kMiB;
constexpr size_t kSharedSegment = 20 * kMiB;
constexpr size_t kSmallestUnsharedBlock = 10 * kMiB;

// Past this multiple of the most that was ever in use, a new segment replaces unused ones.
constexpr double kWantedOverhead = 1.1;

constexpr auto kAllPools = static_cast<size_t>(StatType::AGGREGATE);
constexpr auto kSmallPool = static_cast<size_t>(StatType::SMALL_POOL);
constexpr auto kLargePool = static_cast<size_t>(StatType::LARGE_POOL);

size_t round_up(size_t bytes, size_t unit) {
  return (bytes + unit - 1) & ~(unit - 1);
}

size_t preferred_segment(size_t size) {
  const bool shares = size > kLargestSmallBlock && size < kSmallestUnsharedBlock;
  return shares ? kSharedSegment : round_up(size, kSegmentUnit);
}

void for_each_stat(Stats& stats, void (Stat::*action)()) {
  for (auto* array : {&stats.allocation, &stats.segment, &stats.active, &stats.inactive_split,
                      &stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes,
                      &stats.inactive_split_bytes, &stats.requested_bytes}) {
    for (Stat& stat : *array) (stat.*action)();
  }
}

}  // namespace

BlockCache::BlockCache(Source source, c10::DeviceType type, int device_count, size_t unit)
    : source_(source), type_(type), unit_(unit), devices_(device_count) {
  for (DeviceState& state : devices_) state.stats.max_split_size = -1;
}

void* BlockCache::allocate(c10::DeviceIndex device, c10::StreamId stream, size_t bytes,
                           size_t spare) {
  if (void* pointer = try_allocate(device, stream, bytes, spare)) return pointer;

  flush(device);
  void* pointer = try_allocate(device, stream, bytes, spare);
  if (!pointer) count_out_of_memory(make_stream(device, stream), bytes);
  const std::lock_guard lock(mutex_);
  ++devices_[device].stats.num_alloc_retries;
  return pointer;
}

void BlockCache::count_out_of_memory(c10::Stream stream, size_t bytes) {
  const std::lock_guard lock(mutex_);
  ++devices_[stream.device_index()].stats.num_ooms;
  Pool& pool = pools_for(stream.device_index(), stream.id(), kCommonPool)[0];
  report(Action::OOM, {nullptr, bytes, &pool});
}

BlockCache::Pools& BlockCache::pools_for(c10::DeviceIndex device, c10::StreamId stream, PoolId id) {
  const Pools empty{Pool{device, stream, id, false}, Pool{device, stream, id, true}};
  return devices_[device].pools.try_emplace({id, stream}, empty).first->second;
}

void* BlockCache::try_allocate(c10::DeviceIndex device, c10::StreamId stream, size_t bytes,
                               size_t spare) {
  if (bytes > SIZE_MAX / 2) return nullptr;
  const size_t size = round_up(bytes + spare, unit_);
  const std::lock_guard lock(mutex_);
  if (!pending_.empty()) release_finished();
  Pools*& pools = devices_[device].in_use[stream];
  if (!pools) pools = &pools_for(device, stream, kCommonPool);
  Pool& pool = (*pools)[bytes <= kLargestSmallBlock];

  Block* block = take_parked(pool, size);
  if (!block) block = take_best_fit(pool, size);
  if (!block) return nullptr;

  block->state = State::Allocated;
  block->requested = bytes;
  block->counted = block->size - size + round_up(bytes, unit_);
  add(&Stats::allocation, pool, 1);
  add(&Stats::allocated_bytes, pool, block->counted);
  add(&Stats::active, pool, 1);
  add(&Stats::active_bytes, pool, block->counted);
  add(&Stats::requested_bytes, pool, bytes);
  report(Action::ALLOC, *block);
  return block->address;
}

BlockCache::Block* BlockCache::take_parked(Pool& pool, size_t size) {
  for (size_t i = pool.parked.size(); i-- > 0;) {
    if (pool.parked[i]->size != size) continue;
    std::swap(pool.parked[i], pool.parked.back());
    return pool.parked.pop_back_val();
  }
  return nullptr;
}

BlockCache::Block* BlockCache::take_best_fit(Pool& pool, size_t size) {
  merge_parked(pool);
  auto best_fit = pool.blocks.lower_bound(size);
  if (best_fit == pool.blocks.end()) {
    trim(pool, size);
    // A nearly full device may still have room for the block alone.
    if (!add_segment(pool, preferred_segment(size)) && !add_segment(pool, size)) return nullptr;
    best_fit = pool.blocks.lower_bound(size);
  }
  Block* block = *best_fit;
  take_out(block);
  if (block->size - size > (pool.small ? 0 : kLargestSmallBlock)) split(block, size);
  taken_.emplace(block->address, block);
  return block;
}

bool BlockCache::add_segment(Pool& pool, size_t size) {
  DeviceState& state = devices_[pool.device];
  if (state.stats.reserved_bytes[kAllPools].current + size > state.limit) return false;
  void* address = nullptr;
  const OpenregStatus status = source_.alloc(pool.device, size, &address);
  if (status == OPENREG_OUT_OF_MEMORY) return false;
  check(status);

  segments_.emplace(address, Segment{size, pool.device});
  auto* whole = new Block{static_cast<char*>(address), size, &pool};
  make_available(whole);
  ++pool.segments;
  add(&Stats::segment, pool, 1);
  add(&Stats::reserved_bytes, pool, size);
  ++state.stats.num_device_alloc;
  report(Action::SEGMENT_ALLOC, *whole);
  return true;
}

// The pool's unused segments are all too small for the request. As shapes change, they would pile
// up. The larger one that replaces them can serve their sizes too.
void BlockCache::trim(Pool& pool, size_t wanted) {
  DeviceState& state = devices_[pool.device];
  const auto& active = state.stats.active_bytes[kAllPools];
  state.peak_active = std::max<size_t>(
      {state.peak_active, static_cast<size_t>(active.peak), active.current + wanted});
  if (pool.small || pool.id != kCommonPool) return;
  const auto& reserved = state.stats.reserved_bytes[kAllPools].current;
  for (Block* block : std::vector(pool.blocks.begin(), pool.blocks.end())) {
    if (reserved + preferred_segment(wanted) <= kWantedOverhead * state.peak_active) return;
    if (block->is_split()) continue;
    if (!is_device_idle(pool.device)) return;
    check(source_.free(pool.device, remove_segment(block)));
  }
}

void* BlockCache::remove_segment(Block* whole) {
  const std::unique_ptr<Block> block(whole);
  Pool& pool = *block->pool;
  take_out(whole);
  segments_.erase(block->address);
  --pool.segments;
  subtract(&Stats::segment, pool, 1);
  subtract(&Stats::reserved_bytes, pool, block->size);
  ++devices_[pool.device].stats.num_device_free;
  report(Action::SEGMENT_FREE, *block);
  return block->address;
}

void BlockCache::split(Block* block, size_t size) {
  auto* rest =
      new Block{block->address + size, block->size - size, block->pool, block, block->after};
  if (block->after) block->after->before = rest;
  block->after = rest;
  block->size = size;
  make_available(rest);
}

BlockCache::Block* BlockCache::find_allocated(void* pointer) {
  const auto found = taken_.find(pointer);
  return found != taken_.end() && found->second->state == State::Allocated ? found->second
                                                                           : nullptr;
}

bool BlockCache::free(void* pointer) {
  const std::lock_guard lock(mutex_);
  Block* block = find_allocated(pointer);
  if (!block) return false;
  block->state = State::Waiting;
  subtract(&Stats::allocation, *block->pool, 1);
  subtract(&Stats::allocated_bytes, *block->pool, block->counted);
  report(Action::FREE_REQUESTED, *block);

  for (c10::Stream stream : block->other_streams) {
    if (is_idle(stream)) continue;
    auto event = std::make_unique<Event>(stream.device_index());
    event->record(stream);
    pending_[stream].push_back({std::move(event), block});
    ++block->pending_events;
  }
  block->other_streams.clear();
  if (block->pending_events == 0) release(block);
  return true;
}

void BlockCache::release(Block* block) {
  subtract(&Stats::active, *block->pool, 1);
  subtract(&Stats::active_bytes, *block->pool, block->counted);
  subtract(&Stats::requested_bytes, *block->pool, block->requested);
  report(Action::FREE_COMPLETED, *block);
  Pool& pool = *block->pool;
  if (pool.parked.size() == kMaxParked) merge_parked(pool);
  block->state = State::Parked;
  pool.parked.push_back(block);
  // Large blocks always go by best fit, which keeps fragmentation down.
  if (!pool.small) merge_parked(pool);
}

void BlockCache::merge_parked(Pool& pool) {
  for (Block* block : pool.parked) {
    taken_.erase(block->address);
    absorb(block, block->before);
    absorb(block, block->after);
    make_available(block);
  }
  pool.parked.clear();
}

void BlockCache::absorb(Block* block, Block* neighbour) {
  if (!neighbour || neighbour->state != State::Available) return;
  take_out(neighbour);
  block->size += neighbour->size;
  if (neighbour == block->before) {
    block->address = neighbour->address;
    block->before = neighbour->before;
    if (block->before) block->before->after = block;
  } else {
    block->after = neighbour->after;
    if (block->after) block->after->before = block;
  }
  delete neighbour;
}

void BlockCache::make_available(Block* block) {
  block->state = State::Available;
  block->pool->blocks.insert(block);
  if (!block->is_split()) return;
  add(&Stats::inactive_split, *block->pool, 1);
  add(&Stats::inactive_split_bytes, *block->pool, block->size);
}

void BlockCache::take_out(Block* block) {
  block->pool->blocks.erase(block);
  if (!block->is_split()) return;
  subtract(&Stats::inactive_split, *block->pool, 1);
  subtract(&Stats::inactive_split_bytes, *block->pool, block->size);
}

void BlockCache::release_finished() {
  for (auto entry = pending_.begin(); entry != pending_.end();) {
    auto& queue = entry->second;
    for (; !queue.empty() && queue.front().event->query(); queue.pop_front()) {
      if (--queue.front().block->pending_events == 0) release(queue.front().block);
    }
    entry = queue.empty() ? pending_.erase(entry) : std::next(entry);
  }
}

bool BlockCache::record_stream(void* pointer, c10::Stream stream) {
  check_stream(stream);
  const std::lock_guard lock(mutex_);
  Block* block = find_allocated(pointer);
  if (!block) return false;
  auto& streams = block->other_streams;
  if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
  return true;
}

void BlockCache::flush(c10::DeviceIndex device) {
  // The waits happen outside the lock, because they release the GIL.
  std::vector<c10::Stream> holding_blocks;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [stream, queue] : pending_) holding_blocks.push_back(stream);
    ++devices_[device].stats.num_sync_all_streams;
  }
  for (c10::Stream stream : holding_blocks) synchronize(stream);

  std::vector<void*> unused;
  {
    const std::lock_guard lock(mutex_);
    release_finished();
    auto& all_pools = devices_[device].pools;
    for (auto entry = all_pools.begin(); entry != all_pools.end();) {
      auto& [key, pools] = *entry++;
      if (pool_users_.contains(key.first)) continue;
      for (Pool& pool : pools) {
        merge_parked(pool);
        for (Block* block : std::vector(pool.blocks.begin(), pool.blocks.end())) {
          if (!block->is_split()) unused.push_back(remove_segment(block));
        }
      }
      if (key.first != kCommonPool && pools[0].segments + pools[1].segments == 0) {
        all_pools.erase(std::prev(entry));
      }
    }
  }
  // Work that is queued on a block's own stream may still use it. This wait cannot be interrupted,
  // which would lose the segments.
  if (!unused.empty()) without_gil([&] { check(driver().synchronize(device)); });
  for (void* segment : unused) check(source_.free(device, segment));
}

void BlockCache::add_pool_users(PoolId pool, int count) {
  const std::lock_guard lock(mutex_);
  if ((pool_users_[pool] += count) == 0) pool_users_.erase(pool);
}

void BlockCache::use_pool(c10::Stream stream, PoolId pool) {
  const std::lock_guard lock(mutex_);
  const c10::DeviceIndex device = stream.device_index();
  devices_[device].in_use[stream.id()] = &pools_for(device, stream.id(), pool);
}

std::optional<PoolId> BlockCache::pool_of(void* pointer) {
  const std::lock_guard lock(mutex_);
  const Block* block = find_allocated(pointer);
  return block ? std::optional(block->pool->id) : std::nullopt;
}

std::vector<c10::CachingDeviceAllocator::SegmentInfo> BlockCache::snapshot() {
  const std::lock_guard lock(mutex_);
  std::map<char*, const Block*> blocks;
  for (DeviceState& state : devices_) {
    for (auto& [key, pools] : state.pools) {
      for (Pool& pool : pools) {
        merge_parked(pool);
        for (const Block* block : pool.blocks) blocks.emplace(block->address, block);
      }
    }
  }
  for (const auto& [address, block] : taken_) blocks.emplace(block->address, block);

  std::vector<c10::CachingDeviceAllocator::SegmentInfo> segments;
  for (const auto& [address, block] : blocks) {
    if (!block->before) {
      segments.push_back({.device = block->pool->device,
                          .address = reinterpret_cast<size_t>(address),
                          .stream = reinterpret_cast<void*>(block->pool->stream),
                          .is_large = !block->pool->small,
                          .owner_private_pool_id = block->pool->id});
    }
    const bool active = block->state != State::Available;
    segments.back().total_size += block->size;
    segments.back().blocks.push_back({.size = block->size,
                                      .requested_size = active ? block->requested : 0,
                                      .allocated = block->state == State::Allocated,
                                      .active = active});
  }
  return segments;
}

C10_ALWAYS_INLINE void BlockCache::report(Action action, const Block& block) {
  if (!is_observed()) return;
  const Pool& pool = *block.pool;
  const bool is_block = block.state != State::Available;
  notify(&Observer::cache_changed, CacheEvent{action,
                                              {type_, pool.device},
                                              pool.stream,
                                              pool.id,
                                              block.address,
                                              is_block ? block.counted : block.size,
                                              is_block ? block.requested : block.size,
                                              block.other_streams,
                                              devices_[pool.device].stats});
}

std::optional<c10::DeviceIndex> BlockCache::device_of(const void* pointer) const {
  const std::lock_guard lock(mutex_);
  const auto next = segments_.upper_bound(pointer);
  if (next == segments_.begin()) return std::nullopt;
  const auto& [start, segment] = *std::prev(next);
  const bool inside = pointer < static_cast<const char*>(start) + segment.size;
  return inside ? std::optional(segment.device) : std::nullopt;
}

void BlockCache::set_limit(c10::DeviceIndex device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  devices_[device].limit = bytes;
}

size_t BlockCache::limit(c10::DeviceIndex device) const {
  const std::lock_guard lock(mutex_);
  return devices_[device].limit;
}

C10_ALWAYS_INLINE void BlockCache::add(StatMember stat, const Pool& pool, size_t amount) {
  auto& counters = devices_[pool.device].stats.*stat;
  counters[kAllPools].increase(amount);
  counters[pool.small ? kSmallPool : kLargePool].increase(amount);
}

C10_ALWAYS_INLINE void BlockCache::subtract(StatMember stat, const Pool& pool, size_t amount) {
  auto& counters = devices_[pool.device].stats.*stat;
  counters[kAllPools].decrease(amount);
  counters[pool.small ? kSmallPool : kLargePool].decrease(amount);
}

Stats BlockCache::stats(c10::DeviceIndex device) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, pools] : devices_[device].pools) {
    for (Pool& pool : pools) merge_parked(pool);
  }
  return devices_[device].stats;
}

void BlockCache::reset_accumulated_stats(c10::DeviceIndex device) {
  const std::lock_guard lock(mutex_);
  Stats& stats = devices_[device].stats;
  for_each_stat(stats, &Stat::reset_accumulated);
  stats.num_alloc_retries = stats.num_ooms = stats.num_sync_all_streams = 0;
  stats.num_device_alloc = stats.num_device_free = 0;
}

void BlockCache::reset_peak_stats(c10::DeviceIndex device) {
  const std::lock_guard lock(mutex_);
  for_each_stat(devices_[device].stats, &Stat::reset_peak);
}

}  // namespace openreg
