#include "ordering.h"

namespace openreg {
namespace {

SpinLock ordering_lock;
Ordering& ordering = *new Ordering;

}  // namespace

void Clock::add(Moment moment) {
  if (epochs_.size() <= moment.stream) epochs_.resize(moment.stream + 1);
  epochs_[moment.stream] = std::max(epochs_[moment.stream], moment.epoch);
}

void Clock::add(const Clock& other) {
  for (uint32_t stream = other.epochs_.size(); stream-- > 0;) add({stream, other.epochs_[stream]});
}

Moment Ordering::now(c10::Stream stream) {
  uint16_t& place = places_[stream.device_index()][stream.id()];
  if (place == 0) {
    streams_.push_back({stream});
    place = streams_.size();
  }
  return {place - 1u, streams_[place - 1].epoch};
}

Clock Ordering::mark(c10::Stream stream) {
  const Moment last = now(stream);
  StreamState& state = streams_[last.stream];
  ++state.epoch;
  Clock work = state.awaited;
  work.add(last);
  return work;
}

Clock Ordering::mark_device(c10::DeviceIndex device) {
  Clock work;
  for (const StreamState& state : streams_) {
    if (state.stream.device_index() == device) work.add(mark(state.stream));
  }
  return work;
}

void Ordering::stream_waits(c10::Stream stream, const Clock& work) {
  const Moment moment = now(stream);
  streams_[moment.stream].awaited.add(work);
}

LockedOrdering::LockedOrdering() : lock_(ordering_lock) {}

Ordering& LockedOrdering::operator*() const {
  return ordering;
}

}  // namespace openreg
