#include "work.h"

#include <c10/core/StreamGuard.h>

#include "../runtime/allocator.h"
#include "../runtime/gil.h"
#include "lane.h"

namespace openreg::distributed {
namespace {

using c10::ivalue::Future;
using namespace std::chrono_literals;

// Device work that is unfinished, or whose failure nobody has been told of.
struct Background {
  std::mutex mutex;
  std::vector<c10::intrusive_ptr<Work>> works;
  // Work that has ended, but still runs its future's callbacks or holds its operands.
  Pending ending;
};
Background& background = *new Background;

}  // namespace

Work::Work(std::string description, c10d::OpType type, Tensors outputs, Tensors inputs,
           std::optional<c10::Stream> stream, std::optional<c10::Stream> future_stream)
    : c10d::Work(-1, type),
      description_(std::move(description)),
      outputs_(std::move(outputs)),
      inputs_(std::move(inputs)),
      stream_(stream),
      future_stream_(future_stream),
      end_(stream ? kDeviceType : c10::kCPU) {
  if (future_stream) end_.record(*stream);
}

Work::~Work() {
  if (was_awaited_ || !end_.was_marked_for_recording() || is_in_bad_fork()) return;
  // Nothing has been ordered after this work, so the allocator has to do that.
  for (const Tensors* operands : {&outputs_, &std::as_const(inputs_)}) {
    for (const at::Tensor& operand : *operands) {
      device_allocator()->recordStream(operand.storage().data_ptr(), *stream_);
    }
  }
}

void Work::run_in_background() {
  if (!stream_) return;
  const std::lock_guard lock(background.mutex);
  background.works.push_back(c10::intrusive_ptr<Work>::reclaim_copy(this));
}

void Work::leave_background() {
  const std::lock_guard lock(background.mutex);
  std::erase_if(background.works, [&](const auto& work) { return work.get() == this; });
}

void Work::wait_for_device(c10::DeviceIndex device) {
  // A future's callback would wait for the work that is queued behind it.
  if (Lane::is_any_current()) return;
  const auto works = [] {
    const std::lock_guard lock(background.mutex);
    return background.works;
  }();
  for (const auto& work : works) {
    if (work->stream_->device_index() == device) work->wait_on_host(kNoTimeout);
  }
  background.ending.wait_for_none();
}

void Work::complete(c10::intrusive_ptr<Work> work, std::exception_ptr error, int source_rank) {
  if (!work->stream_) return work->announce(error, source_rank);
  background.ending.add();
  work->announce(error, source_rank);
  work.reset();
  background.ending.remove();
}

void Work::announce(std::exception_ptr error, int source_rank) {
  c10::intrusive_ptr<Future> future;
  {
    const std::lock_guard lock(mutex_);
    completed_ = true;
    exception_ = error;
    source_rank_ = source_rank;
    future = future_;
  }
  cv_.notify_all();
  if (!error) leave_background();
  if (future) fulfil(*future);
}

void Work::fulfil(Future& future) {
  if (exception_) {
    leave_background();
    return future.setError(exception_);
  }
  // The future records its event on the current stream.
  if (future_stream_) end_.block(*future_stream_);
  const c10::OptionalStreamGuard guard(future_stream_ ? future_stream_ : stream_);
  future.markCompleted(c10::IValue(outputs_.empty() ? inputs_ : outputs_));
}

c10::intrusive_ptr<Future> Work::getFuture() {
  std::unique_lock lock(mutex_);
  if (future_) return future_;
  std::vector<c10::Device> devices;
  if (stream_) devices.push_back(stream_->device());
  future_ = c10::make_intrusive<Future>(c10::ListType::ofTensors(), std::move(devices));
  const bool is_over = completed_;
  lock.unlock();
  if (is_over) fulfil(*future_);
  return future_;
}

bool Work::isCompleted() {
  // As with NCCL, a true answer means that the host has seen the end.
  return c10d::Work::isCompleted() && end_.query();
}

void Work::wait_on_host(Timeout timeout) {
  const auto start = std::chrono::steady_clock::now();
  const auto ends_soon = [&] {
    std::unique_lock lock(mutex_);
    return cv_.wait_for(lock, timeout == kNoTimeout ? 100ms : std::min(timeout, 100ms),
                        [&] { return completed_; });
  };
  if (!c10d::Work::isCompleted()) {
    without_gil([&] {
      while (!ends_soon()) {
        check_signals();
        const bool is_late = std::chrono::steady_clock::now() - start >= timeout;
        TORCH_CHECK_WITH(DistBackendError, timeout == kNoTimeout || !is_late, description_,
                         " has not finished within ", timeout.count(),
                         " ms. Make the matching call on every rank, or wait longer.");
      }
    });
  }
  if (!exception_) return;
  leave_background();
  std::rethrow_exception(exception_);
}

bool Work::wait(Timeout timeout) {
  wait_on_host(timeout);
  synchronize();
  // NCCL's barrier is the one collective that also stops the host.
  if (stream_ && opType_ == c10d::OpType::BARRIER) {
    current_stream(stream_->device_index()).synchronize();
  }
  return true;
}

void Work::synchronize() {
  wait_on_host(kNoTimeout);
  if (end_.was_marked_for_recording()) end_.block(current_stream(stream_->device_index()));
  was_awaited_ = true;
  c10d::Work::synchronize();
}

int Work::sourceRank() const {
  const std::lock_guard lock(mutex_);
  TORCH_CHECK(source_rank_ != kAnyRank, description_, " has no source. Ask a finished receive.");
  return source_rank_;
}

bool CoalescedWork::isCompleted() {
  return std::ranges::all_of(parts_, [](const auto& part) { return part->isCompleted(); });
}

bool CoalescedWork::wait(Timeout timeout) {
  for (const auto& part : parts_) part->wait(timeout);
  return true;
}

Tensors CoalescedWork::result() {
  Tensors all;
  for (const auto& part : parts_) std::ranges::move(part->result(), std::back_inserter(all));
  return all;
}

c10::intrusive_ptr<Future> CoalescedWork::getFuture() {
  const c10::TypePtr type = c10::ListType::ofTensors();
  if (parts_.empty()) {
    auto nothing = c10::make_intrusive<Future>(type);
    nothing->markCompleted(c10::IValue(Tensors()));
    return nothing;
  }
  c10::intrusive_ptr<Future> all = parts_[0]->getFuture();
  for (const auto& part : c10::ArrayRef(parts_).slice(1)) {
    const auto then_next = [next = part->getFuture(), type](Future& earlier) {
      const auto join = [so_far = earlier.value().toTensorVector(),
                         earlier =
                             c10::intrusive_ptr<Future>::reclaim_copy(&earlier)](Future& last) {
        earlier->wait();  // orders this callback's stream
        Tensors joined = so_far;
        std::ranges::move(last.value().toTensorVector(), std::back_inserter(joined));
        return c10::IValue(joined);
      };
      return next->then(join, type);
    };
    all = all->thenAsync(then_next, type);
  }
  return all;
}

}  // namespace openreg::distributed
