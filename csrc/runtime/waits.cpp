#include "waits.h"

#include "allocator.h"
#include "observers.h"

namespace openreg::program {
namespace {

// Positions in the schemas of copy_, the indexing ops and repeat_interleave.
constexpr uint32_t kNonBlocking = 2;
constexpr uint32_t kIndices = 1;
constexpr uint32_t kOutputSize = 1;

// `is_done` waits or asks.
bool wait(Wait kind, const Clock& work, c10::function_ref<bool()> is_done) {
  notify(&Observer::host_waiting, kind, work);
  if (!is_done()) return false;
  LockedOrdering()->host_waits(work);
  notify(&Observer::host_waited);
  notify(&Observer::raise_findings);
  return true;
}

// A forked child must be refused before it takes a lock.
Clock mark(c10::Stream stream) {
  initialize();
  check_stream(stream);
  return LockedOrdering()->mark(stream);
}

bool is_mask(const Operand& operand) {
  const at::ScalarType dtype = operand.tensor->dtype().toScalarType();
  return operand.position == kIndices && !operand.tensor->is_cpu() &&
         (dtype == at::kBool || dtype == at::kByte);
}

// x[mask] = number needs no count of the mask.
bool is_masked_fill(const Launch& launch) {
  const auto operands = launch.operands();
  return operands.size() == 3 && operands[0].written && !launch.is_set(/*accumulate*/ 3) &&
         operands[2].tensor->numel() == 1;
}

}  // namespace

void synchronize(c10::Stream stream) {
  wait(Wait::Stream, mark(stream), [&] { return openreg::synchronize(stream), true; });
}

void synchronize_device(c10::DeviceIndex index) {
  initialize();
  index = checked_device(index);
  const Clock work = LockedOrdering()->mark_device(index);
  wait(Wait::Device, work, [&] { return openreg::synchronize_device(index), true; });
}

bool query(c10::Stream stream) {
  return wait(Wait::Query, mark(stream), [&] {
    const bool idle = is_idle(stream);
    raise_failure(stream);
    return idle;
  });
}

void Event::record(c10::Stream stream) {
  Clock work = mark(stream);
  event_.record(stream);
  const LockedOrdering lock;
  work_ = std::move(work);
  stream_ = stream;
}

Clock Event::work() const {
  initialize();
  const LockedOrdering lock;
  return work_;
}

void Event::block(c10::Stream stream) const {
  const Clock awaited = work();
  event_.block(stream);
  LockedOrdering()->stream_waits(stream, awaited);
  notify(&Observer::stream_waited, stream, awaited);
}

bool Event::query() const {
  return wait(Wait::Query, work(), [&] { return event_.query(); });
}

void Event::synchronize() const {
  wait(Wait::Event, work(), [&] {
    event_.synchronize();
    raise_failure(stream_);
    return true;
  });
}

double Event::milliseconds_until(const Event& end) const {
  return event_.milliseconds_until(end.event_);
}

const Operand* host_side(const Launch& launch) {
  if (launch.op().host_wait() != HostWait::ForTransfers) return nullptr;
  for (const Operand& operand : launch.operands()) {
    if (operand.tensor->is_cpu() && operand.tensor->numel() > 0) return &operand;
  }
  return nullptr;
}

bool copies_in_background(const Launch& launch) {
  const Operand* host = host_side(launch);
  return host && launch.is_set(kNonBlocking) && host->tensor->is_non_overlapping_and_dense() &&
         owns_pinned_block(host->tensor->unsafe_storage());
}

bool waits_for(const Launch& launch) {
  switch (launch.op().host_wait()) {
    case HostWait::Never:
      return false;
    case HostWait::Always:
      return true;
    case HostWait::ToCheckErrors:
      return launch.is_set(*launch.op().handle().schema().argumentIndexWithName("check_errors"));
    case HostWait::WithoutOutputSize:
      return !launch.is_set(kOutputSize);
    case HostWait::ForMasks:
      return std::ranges::any_of(launch.operands(), is_mask) && !is_masked_fill(launch);
    case HostWait::ForTransfers: {
      // A non-blocking upload of other memory is staged, and waits for nothing.
      const Operand* host = host_side(launch);
      return host &&
             (!launch.is_set(kNonBlocking) || (host->written && !copies_in_background(launch)));
    }
  }
  return false;
}

}  // namespace openreg::program
