// Checks each launch against the earlier ones that the program has not ordered before it.
#include "sanitizer.h"

#include <c10/util/flat_hash_map.h>

#include "../aten/parts.h"
#include "../runtime/allocator.h"
#include "../runtime/observers.h"
#include "../runtime/thread_state.h"
#include "../runtime/waits.h"
#include "block_contents.h"
#include "pinned_watch.h"
#include "shadow_memory.h"

namespace openreg {
namespace {

using Action = CacheEvent::Action;
using pinned_watch::launch_depth;

// One dense tensor of a launch.
struct Touch {
  Range block;
  Access access;
  bool on_host;
};
using Touches = c10::SmallVector<Touch, 4>;

// This thread's outermost launch. Those inside it count as the same op.
struct Running {
  Site site;
  // The blocks that it writes or has allocated.
  std::vector<uintptr_t> written;
  std::vector<uintptr_t> opened;
};
thread_local Running running;

void collect(const c10::TensorImpl& tensor, const Use& use, Touches& touches) {
  if (!is_dense(tensor)) {
    if (!tensor.is_privateuseone()) return;
    for (const at::Tensor& member : Parts(tensor).members) {
      collect(*member.unsafeGetTensorImpl(), use, touches);
    }
    return;
  }
  const c10::Storage& storage = tensor.unsafe_storage();
  if (tensor.is_python_dispatch() || tensor.numel() == 0 || !storage || !storage.data()) return;
  if (tensor.is_cpu() && (tensor.is_wrapped_number() || !is_pinned(storage.data()))) return;
  touches.push_back(
      {Range::of(storage.data(), storage.nbytes()), {use, Footprint(tensor)}, tensor.is_cpu()});
}

// As on CUDA, a copy between devices waits for the current streams of both, and both wait for it.
void join_other_devices(const Launch& launch, Ordering& ordering, bool before) {
  for (const Operand& operand : launch.operands()) {
    const c10::Device device = operand.tensor->device();
    if (device.type() != kDeviceType || device == launch.device()) continue;
    const c10::Stream own = launch.stream(), other = current_stream(device.index());
    ordering.stream_waits(before ? own : other, ordering.mark(before ? other : own));
  }
}

class Sanitizer final : public Observer {
 public:
  void begin(const Launch& launch) override {
    if (!launch.runs_kernel()) return;
    if (launch_depth == 0) {
      raise_deferred();
      running.site = {&launch.op().name(), user_line()};
    }
    Touches touches;
    for (const Operand& operand : launch.operands()) {
      collect(*operand.tensor, {running.site, {}, operand.written}, touches);
    }
    if (const std::optional<Finding> race = check_and_record(launch, touches)) raise(*race);
    ++launch_depth;
  }

  void end(const Launch& launch) noexcept override {
    if (!launch.runs_kernel()) return;
    const bool host_waits = program::waits_for(launch);
    const LockedOrdering ordering;
    join_other_devices(launch, *ordering, /*before=*/false);
    if (host_waits) {
      ordering->host_waits(ordering->mark(launch.stream()));
      pinned_watch::drop_finished(ordering);
    }
    if (--launch_depth > 0) return;
    for (uintptr_t block : running.written)
      check_guard(block, {running.site, launch.stream(), true});
    for (uintptr_t address : running.opened) pinned_watch::close(address, ordering);
    running.written.clear();
    running.opened.clear();
  }

  void raise_findings() override {
    if (launch_depth == 0) raise_deferred();
  }

  void host_waiting(Wait, const Clock&) override { raise_findings(); }
  void host_waited() override { pinned_watch::drop_finished(LockedOrdering()); }

  void allocated(c10::Stream stream, void* pointer, size_t bytes, size_t spare) override {
    if (spare == 0) return;
    // Reference kernels are ATen's own, and write all of what they allocate.
    if (!thread_state.lending) fill_with_nan(stream, pointer, bytes);
    if (host_offset()) write_guard(pointer, bytes);

    const Range block = Range::of(pointer, bytes);
    const LockedOrdering ordering;
    if (const auto guard = guards_.find(block.start); guard != guards_.end()) guard->second = bytes;
    if (launch_depth == 0) return;
    // What a kernel allocates, it writes.
    Shadow& shadow = memory_.around(block);
    const Access access{{running.site, ordering->now(stream), true}, Footprint(block)};
    if (const auto finding = find_race(shadow, access, *ordering)) defer(*finding);
    shadow.accesses.add(access, *ordering);
    running.written.push_back(block.start);
  }

  void cache_changed(const CacheEvent& event) noexcept override {
    if (event.action == Action::FREE_COMPLETED) return;
    const Range range = Range::of(event.address, event.size);
    const LockedOrdering ordering;
    if (event.device.is_cpu()) {
      if (event.action == Action::FREE_REQUESTED) pinned_watch::forget(range, ordering);
    } else if (event.action == Action::ALLOC) {
      memory_.claim(range);
      // A graph's replay writes all over its pool.
      if (host_offset() && event.pool == kCommonPool) guards_[range.start] = 0;
    } else if (event.action == Action::FREE_REQUESTED) {
      Clock awaited;
      for (c10::Stream stream : event.other_streams) awaited.add(ordering->mark(stream));
      memory_.free(range, awaited, *ordering);
      const bool is_scratch = launch_depth > 0;
      if (!check_guard(range.start, {is_scratch ? running.site : Site()}) && !is_scratch) {
        raise_deferred_soon();
      }
      guards_.erase(range.start);
    } else if (event.action == Action::SEGMENT_FREE) {
      memory_.forget(range);
    }
  }

  void clear() {
    const LockedOrdering ordering;
    memory_.clear();
    guards_.clear();
    pinned_watch::forget({0, UINTPTR_MAX}, ordering);
  }

 private:
  std::optional<Finding> check_and_record(const Launch& launch, Touches& touches) {
    const bool copies_in_background = program::copies_in_background(launch);
    const LockedOrdering ordering;
    join_other_devices(launch, *ordering, /*before=*/true);
    const Moment now = ordering->now(launch.stream());
    for (auto& [block, access, on_host] : touches) {
      access.moment = now;
      if (on_host) {
        const Accesses* copies = pinned_watch::copies_around(access.bytes, ordering);
        const Access* copy = copies ? copies->find_race(access, *ordering) : nullptr;
        if (copy) return finding(Finding::Kind::Race, *copy, access, *ordering);
      } else if (const auto race = find_race(memory_.around(block), access, *ordering)) {
        return race;
      }
    }
    for (const auto& [block, access, on_host] : touches) {
      if (on_host) {
        if (copies_in_background) pinned_watch::add_copy(block, access, ordering);
        pinned_watch::open(running.opened.emplace_back(access.bytes.span().start), ordering);
      } else {
        memory_.around(block).accesses.add(access, *ordering);
        if (access.written) running.written.push_back(block.start);
      }
    }
    return std::nullopt;
  }

  static Finding finding(Finding::Kind kind, const Use& earlier, const Use& later,
                         const Ordering& ordering) {
    return {kind, Finding::side(earlier, ordering), Finding::side(later, ordering)};
  }

  static std::optional<Finding> find_race(Shadow& shadow, const Access& access,
                                          const Ordering& ordering) {
    if (const Access* earlier = shadow.accesses.find_race(access, ordering)) {
      return finding(Finding::Kind::Race, *earlier, access, ordering);
    }
    Use* earlier = shadow.find_reuse(access.moment, ordering);
    if (!earlier) return std::nullopt;
    const Finding reuse = finding(Finding::Kind::Reuse, *earlier, access, ordering);
    // Its tensor is gone, so it would otherwise be blamed on every later user of these addresses.
    shadow.before_free.erase(earlier);
    return reuse;
  }

  bool check_guard(uintptr_t block, const Finding::Side& suspect) {
    const auto found = guards_.find(block);
    if (found == guards_.end() || found->second == 0) return true;
    void* pointer = reinterpret_cast<void*>(block);
    if (is_guard_intact(pointer, found->second)) return true;
    defer({Finding::Kind::Overrun, {}, suspect, found->second});
    write_guard(pointer, found->second);
    return false;
  }

  // Both are guarded by the ordering's lock.
  ShadowMemory memory_;
  // The size of each block that has a guard, or 0 until the guard is written.
  ska::flat_hash_map<uintptr_t, size_t> guards_;
};

}  // namespace

void set_sanitizing(bool is_on) {
  static Sanitizer& sanitizer = *new Sanitizer;
  if (is_on == is_sanitizing) return;
  if (is_on) {
    // Copies that are in flight would overwrite what is filled into their freed blocks.
    for (c10::DeviceIndex device = 0; is_initialized() && device < device_count(); ++device) {
      synchronize_device(device);
    }
    add_observer(sanitizer);
    is_sanitizing = true;
    return;
  }
  is_sanitizing = false;
  remove_observer(sanitizer);
  sanitizer.clear();
  raise_deferred();
}

}  // namespace openreg
