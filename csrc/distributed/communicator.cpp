#include "communicator.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <openreg/launch.h>

#include "../runtime/gil.h"
#include "../runtime/streams.h"
#include "host_buffers.h"
#include "reduction.h"

namespace openreg::distributed {
namespace {

constexpr int kCollectiveChannel = -2;

struct Transports {
  std::mutex mutex;
  std::vector<std::weak_ptr<Transport>> all;
};
Transports& transports = *new Transports;

// The ops on host buffers are no business of autograd, autocast or the program's dispatch modes.
struct PlainDispatch {
  c10::impl::ForceDispatchKeyGuard guard{
      c10::default_included_set,
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::default_excluded_set};
};

std::optional<c10::Device> device_of(const Collective& call) {
  for (const Tensors* operands : {&call.outputs, &call.inputs}) {
    for (const at::Tensor& operand : *operands) {
      if (operand.is_privateuseone()) return operand.device();
    }
  }
  return call.device;
}

}  // namespace

std::string describe(at::TensorList tensors) {
  std::string text;
  for (const at::Tensor& tensor : tensors) {
    if (!text.empty()) text += ", ";
    text += dtype_name(tensor) + "[" + std::to_string(tensor.numel()) + "]";
  }
  return text;
}

Operation::Operation(const char* name, c10d::OpType type)
    : name(name),
      type(type),
      op(define_op("distributed", c10::str(name, "(Tensor(a!)[] outputs, Tensor[] inputs) -> ()")),
         DeviceCheck::ExactSame, {Kind::Cpp}, c10::DispatchKey::CPU) {}

// The part of a call that may run on another thread.
struct Communicator::Job {
  std::shared_ptr<Transport> transport;
  std::string description;
  c10::intrusive_ptr<Work> work;
  std::vector<HostBuffer> outputs, inputs;
  bool reads_outputs;

  // `move_data` returns the rank that it received from, if there is just one.
  void run(Timeout timeout, c10::function_ref<int(const Round&)> move_data) {
    std::exception_ptr error;
    int source = kAnyRank;
    try {
      const PlainDispatch plain;
      Round round{*transport, {}, {}, timeout};
      for (HostBuffer& buffer : outputs) round.outputs.push_back(buffer.open(reads_outputs));
      for (HostBuffer& buffer : inputs) round.inputs.push_back(buffer.open(true));
      source = move_data(round);
      for (const HostBuffer& buffer : outputs) buffer.write_back();
    } catch (const std::exception& cause) {
      const std::string message = description + " failed: " + message_of(cause);
      transport->close(message);
      error = std::make_exception_ptr(c10::DistBackendError(message, nullptr));
    }
    Work::complete(std::move(work), error, source);
  }
};

Communicator::Communicator(c10::intrusive_ptr<c10d::Backend> gloo, Timeout timeout)
    : timeout(timeout), transport_(std::make_shared<Transport>(std::move(gloo))) {
  const std::lock_guard lock(transports.mutex);
  std::erase_if(transports.all, [](const auto& transport) { return transport.expired(); });
  transports.all.push_back(transport_);
}

Communicator::Streams Communicator::streams_for(c10::DeviceIndex device, int channel) {
  const std::lock_guard lock(streams_mutex_);
  const auto found = streams_.find({device, channel});
  if (found != streams_.end()) return found->second;
  const Streams streams{stream_from_pool(device, false), stream_from_pool(device, true)};
  return streams_.emplace(std::pair(device, channel), streams).first->second;
}

Communicator::Job Communicator::launch(Collective& call, std::string description, bool is_async,
                                       int channel) {
  description += " on rank " + std::to_string(transport_->rank()) + " of group " + group_name;
  std::optional<c10::Stream> stream, future_stream;
  if (const std::optional<c10::Device> device = device_of(call)) {
    stream = current_stream(device->index());
    TORCH_CHECK(!stream->is_capturing(), call.operation.name, " cannot be captured in a graph. ",
                "Call it between the replays of two graphs.");
    if (is_async) {
      c10::Event inputs_ready(kDeviceType);
      inputs_ready.record(*stream);
      const Streams own = streams_for(stream->device_index(), channel);
      stream = own.launches;
      future_stream = own.futures;
      inputs_ready.block(*stream);
    }
  }
  Job job{transport_, description, {}, {}, {}, call.reads_outputs};
  const c10::OptionalStreamGuard guard(stream);
  if (stream) {
    const Launch launch(call.operation.op, at::TensorList(call.outputs),
                        at::TensorList(call.inputs));
    launch.wait();
  }
  for (const at::Tensor& tensor : call.outputs) {
    if (!tensor.is_sparse()) job.outputs.emplace_back(tensor, true);
  }
  for (const at::Tensor& tensor : call.inputs) job.inputs.emplace_back(tensor, false);
  job.work = c10::make_intrusive<Work>(std::move(description), call.operation.type,
                                       std::move(call.outputs), std::move(call.inputs), stream,
                                       future_stream);
  return job;
}

c10::intrusive_ptr<Work> Communicator::run(Collective call, bool is_async, Timeout timeout) {
  const std::string signature = call.operation.name + ("(" + call.arguments + ")");
  Announcement announcement(signature);
  announcement.balance = call.balance;
  Job job = launch(call, signature + ", collective " + std::to_string(collectives_ + 1) + ",",
                   is_async, kCollectiveChannel);
  ++collectives_;
  const c10::intrusive_ptr<Work> work = job.work;
  auto task = [job = std::move(job), body = std::move(call.body), announcement, timeout]() mutable {
    job.run(timeout, [&](const Round& round) {
      const std::lock_guard lock(round.transport.in_use);
      round.transport.agree(announcement, timeout);
      body(round);
      return kAnyRank;
    });
  };
  // A future's callback runs on the lane. Its collectives come next, as they do on a rank where the
  // future was complete before the callback was added.
  if (is_async && !lane_.is_current()) {
    work->run_in_background();
    lane_.push(std::move(task));
    return work;
  }
  lane_.drain();
  without_gil(task);
  if (!work->isSuccess()) std::rethrow_exception(work->exception());
  return work;
}

c10::intrusive_ptr<Work> Communicator::send(const at::Tensor& tensor, int peer, int tag) {
  static const Operation operation("send", c10d::OpType::SEND);
  return transfer(operation, tensor, peer, tag);
}

c10::intrusive_ptr<Work> Communicator::receive(const at::Tensor& tensor, int peer, int tag) {
  static const Operation operation("recv", c10d::OpType::RECV);
  return transfer(operation, tensor, peer, tag);
}

c10::intrusive_ptr<Work> Communicator::transfer(const Operation& operation,
                                                const at::Tensor& tensor, int peer, int tag) {
  const bool is_send = operation.type == c10d::OpType::SEND;
  Collective call{.operation = operation, .arguments = describe(tensor)};
  (is_send ? call.inputs : call.outputs).push_back(tensor);
  Announcement contents(call.arguments);
  contents.bytes = tensor.nbytes();
  const std::string other = peer == kAnyRank ? "any rank" : c10::str("rank ", peer);
  Job job = launch(
      call, c10::str(operation.name, "(", call.arguments, is_send ? " to " : " from ", other, ")"),
      /*is_async=*/true, peer);

  Transport::Transfer rest;
  try {
    const PlainDispatch plain;
    rest = is_send ? transport_->start_send(contents, peer, tag)
                   : transport_->start_receive(contents, peer, tag);
  } catch (const std::exception&) {
    rest = [error = std::current_exception()](auto&&...) -> int { std::rethrow_exception(error); };
  }
  const c10::intrusive_ptr<Work> work = job.work;
  work->run_in_background();
  // A lane to itself, because messages may finish in any order.
  Lane().push([job = std::move(job), rest, is_send, timeout = timeout.load()]() mutable {
    job.run(timeout, [&](const Round& round) {
      return rest((is_send ? round.inputs : round.outputs)[0], timeout);
    });
    rest = nullptr;  // before the connections that it uses
  });
  return work;
}

void Communicator::shutdown() {
  lane_.drain();
  transport_->close("It was destroyed.");
}

void Communicator::abort() {
  transport_->close("It was aborted.");
}

void Communicator::abort_all() {
  const auto all = [] {
    const std::lock_guard lock(transports.mutex);
    return transports.all;
  }();
  for (const auto& weak : all) {
    if (const auto transport = weak.lock()) transport->close("The process is exiting.");
  }
  Lane::drain_all();
}

}  // namespace openreg::distributed
