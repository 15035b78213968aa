// The handles of communication in progress.
#pragma once

#include <c10/core/Event.h>

#include "transport.h"

namespace openreg::distributed {

// Waiting blocks the host, since the next kernel would anyway, and so can raise the right error.
// All that it promises the program, and the sanitizer, is that the current stream has waited.
class Work final : public c10d::Work {
 public:
  // `stream` is the one that a device's work was launched on, a moment ago. Asynchronous work has a
  // second for its future, because later work may be on the first by the time that this has ended.
  Work(std::string description, c10d::OpType type, Tensors outputs, Tensors inputs,
       std::optional<c10::Stream> stream, std::optional<c10::Stream> future_stream);
  ~Work() override;

  // Makes this work part of what synchronising its device waits for.
  void run_in_background();
  // Takes the caller's reference, so that operands are freed by the time the device is idle.
  static void complete(c10::intrusive_ptr<Work> work, std::exception_ptr error, int source_rank);

  bool isCompleted() override;
  bool wait(Timeout timeout = kNoTimeout) override;
  void synchronize() override;
  void blockCurrentStream() override { wait(); }
  int sourceRank() const override;
  Tensors result() override { return outputs_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

  // Throws the error of any that has failed unnoticed.
  static void wait_for_device(c10::DeviceIndex device);

 private:
  void wait_on_host(Timeout timeout);
  void announce(std::exception_ptr error, int source_rank);
  void fulfil(c10::ivalue::Future& future);
  void leave_background();

  const std::string description_;
  const Tensors outputs_;
  Tensors inputs_;
  const std::optional<c10::Stream> stream_, future_stream_;
  c10::Event end_;
  std::atomic<bool> was_awaited_ = false;
  int source_rank_ = kAnyRank;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

// All that was issued between startCoalescing() and endCoalescing().
class CoalescedWork final : public c10d::Work {
 public:
  explicit CoalescedWork(std::vector<c10::intrusive_ptr<c10d::Work>> parts)
      : c10d::Work(-1, c10d::OpType::COALESCED), parts_(std::move(parts)) {}

  bool isCompleted() override;
  bool wait(Timeout timeout = kNoTimeout) override;
  Tensors result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  const std::vector<c10::intrusive_ptr<c10d::Work>> parts_;
};

}  // namespace openreg::distributed
