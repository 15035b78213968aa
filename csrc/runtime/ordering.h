// What the program has ordered after what, as vector clocks over streams and the host.
//
// This is what a GPU would promise, whatever has really finished. All threads count as one host.
#pragma once

#include <c10/util/SmallVector.h>

#include <mutex>
#include <vector>

#include "spin_lock.h"
#include "streams.h"

namespace openreg {

// A stream's work between two points at which something can wait for it.
struct Moment {
  uint32_t stream;  // streams are numbered in the order of their first use
  uint64_t epoch;

  bool operator==(const Moment&) const = default;
};

// A set of work: for each stream, all up to some moment.
class Clock {
 public:
  bool includes(Moment moment) const {
    return moment.stream < epochs_.size() && moment.epoch <= epochs_[moment.stream];
  }
  void add(Moment moment);
  void add(const Clock& other);

 private:
  c10::SmallVector<uint64_t, 4> epochs_;
};

class Ordering {
 public:
  // The moment of work that is issued on `stream` now.
  Moment now(c10::Stream stream);
  c10::Stream stream_of(Moment moment) const { return streams_[moment.stream].stream; }

  bool host_follows(Moment work) const { return host_.includes(work); }
  // Whether `later`, which is now, is ordered after `work`.
  bool follows(Moment later, Moment work) const {
    return later.stream == work.stream || host_follows(work) ||
           streams_[later.stream].awaited.includes(work);
  }

  // What has finished once the work so far on a stream, or on all of a device's, has.
  Clock mark(c10::Stream stream);
  Clock mark_device(c10::DeviceIndex device);

  void stream_waits(c10::Stream stream, const Clock& work);
  void host_waits(const Clock& work) { host_.add(work); }

 private:
  struct StreamState {
    c10::Stream stream;
    uint64_t epoch = 1;
    Clock awaited;
  };

  std::vector<StreamState> streams_;
  // Each stream's place in streams_, plus one.
  std::array<std::array<uint16_t, kStreamsPerDevice>, kMaxDevices> places_{};
  Clock host_;
};

// The process's one Ordering, locked for as long as this lives. No cache may be called meanwhile.
class LockedOrdering {
 public:
  LockedOrdering();
  Ordering& operator*() const;
  Ordering* operator->() const { return &**this; }

 private:
  std::lock_guard<SpinLock> lock_;
};

}  // namespace openreg
