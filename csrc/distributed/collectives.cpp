#include <openreg/device.h>

#include "arguments.h"
#include "backend.h"
#include "reduction.h"

namespace openreg::distributed {
namespace {

using c10d::OpType;
using Handle = Backend::Handle;

Tensors repeated(const Round& round, const at::Tensor& tensor) {
  return Tensors(round.transport.size(), tensor);
}

Tensors only_for(const Round& round, int rank, const at::Tensor& tensor) {
  Tensors by_rank(round.transport.size());
  by_rank[rank] = tensor;
  return by_rank;
}

Tensors even_shares(const Round& round, const at::Tensor& whole) {
  return whole.tensor_split(round.transport.size());
}

std::vector<int64_t> counts_of(const Tensors& tensors) {
  std::vector<int64_t> counts;
  for (const at::Tensor& tensor : tensors) counts.push_back(tensor.numel());
  return counts;
}

std::string rooted(int root, const std::string& rest) {
  return "root " + std::to_string(root) + ", " + rest;
}

// Completes `call`, whose arguments and inputs then include the reduce op's.
template <class Body>
Collective reducing(Collective call, const c10d::ReduceOp& op, Body body) {
  const Reduction reduction(op, call.inputs.empty() ? call.outputs : call.inputs);
  call.arguments = reduction.name() + ", " + call.arguments;
  if (reduction.factor_tensor().defined()) call.inputs.push_back(reduction.factor_tensor());
  call.body = [=](const Round& round) { body(round, reduction.with_factor_from(round.inputs)); };
  return call;
}

Collective all_reduce(const Tensors& tensors, const c10d::ReduceOp& op, int ranks) {
  static const Operation operation("all_reduce", OpType::ALLREDUCE);
  return reducing({.operation = operation,
                   .arguments = describe(Arguments(operation.name, ranks).contiguous(tensors)),
                   .outputs = tensors,
                   .reads_outputs = true},
                  op, [](const Round& round, const Reduction& reduction) {
                    for (const at::Tensor& data : round.outputs) {
                      reduction.all_reduce(round.transport, data, round.timeout);
                    }
                  });
}

// Gloo's own, which gives the tensor new members and so cannot work on a buffer.
Collective sparse_all_reduce(const at::Tensor& tensor, const c10d::ReduceOp& op) {
  static const Operation operation("sparse_all_reduce", OpType::_ALLREDUCE_SPARSE);
  TORCH_CHECK_VALUE(op.op_ == c10d::ReduceOp::SUM, "A sparse all_reduce needs ReduceOp.SUM.");
  return {.operation = operation,
          .arguments = c10::str(dtype_name(tensor), tensor.sizes(), ", ", tensor.sparse_dim()),
          .outputs = {tensor},
          .body = [tensor](const Round& round) {
            Tensors one{tensor};
            c10d::AllreduceOptions options;
            options.timeout = round.timeout;
            round.transport.gloo().allreduce(one, options)->wait();
          }};
}

}  // namespace

Handle Backend::barrier(const c10d::BarrierOptions& options) {
  static const Operation operation("barrier", OpType::BARRIER);
  std::optional<c10::Device> device;
  if (device_type_ == kDeviceType) {
    const int64_t bound = getBoundDeviceId() ? getBoundDeviceId()->index() : -1;
    const int64_t index = options.device_ids.empty() ? bound : options.device_ids[0];
    device.emplace(kDeviceType, checked_device(index));
  }
  // Agreeing on the call is all that there is to do.
  return run({.operation = operation, .device = device, .body = [](const Round&) {}}, options);
}

Handle Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  static const Operation operation("broadcast", OpType::BROADCAST);
  const Arguments check(operation.name, size_);
  const int root = check.rank(options.rootRank);
  Collective call{operation, rooted(root, describe(check.only(check.contiguous(tensors))))};
  (root == rank_ ? call.inputs : call.outputs) = tensors;
  call.body = [root](const Round& round) {
    const at::Tensor& data = (round.inputs.empty() ? round.outputs : round.inputs)[0];
    if (data.numel() == 0) return;
    Tensors bytes{data.view(at::kByte)};
    round.transport.gloo().broadcast(bytes, {.rootRank = root, .timeout = round.timeout})->wait();
  };
  return run(std::move(call), options);
}

Handle Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (tensors.size() == 1 && tensors[0].is_sparse() && tensors[0].is_cpu()) {
    return run(sparse_all_reduce(tensors[0], options.reduceOp), options);
  }
  Collective call = all_reduce(tensors, options.reduceOp, size_);
  Arguments(call.operation.name, size_).only(tensors);
  return run(std::move(call), options);
}

Handle Backend::allreduce_coalesced(Tensors& tensors,
                                    const c10d::AllreduceCoalescedOptions& options) {
  return run(all_reduce(tensors, options.reduceOp, size_), options);
}

Handle Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  static const Operation operation("reduce", OpType::REDUCE);
  const Arguments check(operation.name, size_);
  const int root = check.rank(options.rootRank);
  Collective call{operation, rooted(root, describe(check.only(check.contiguous(tensors))))};
  (root == rank_ ? call.outputs : call.inputs) = tensors;
  call.reads_outputs = true;
  const auto body = [root](const Round& round, const Reduction& reduction) {
    const at::Tensor total = round.outputs.empty() ? at::Tensor() : round.outputs[0];
    const Tensors shares = only_for(round, root, total.defined() ? total : round.inputs[0]);
    reduction.reduce_scatter(round.transport, total, shares, round.timeout);
  };
  return run(reducing(std::move(call), options.reduceOp, body), options);
}

Handle Backend::allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  static const Operation operation("all_gather", OpType::ALLGATHER);
  const Arguments check(operation.name, size_);
  const at::Tensor& input = check.only(check.contiguous(inputs));
  const Tensors& parts = check.one_per_rank(check.only(outputs));
  check.same_dtype(parts, input);
  check.holds(parts[rank_], input);
  Collective call{operation, describe(parts), parts, inputs};
  call.body = [](const Round& round) {
    round.transport.exchange(repeated(round, round.inputs[0]), round.outputs, round.timeout);
  };
  return run(std::move(call), options);
}

Handle Backend::allgather_coalesced(Lists& outputs, Tensors& inputs,
                                    const c10d::AllgatherOptions& options) {
  static const Operation operation("all_gather_coalesced", OpType::ALLGATHER_COALESCED);
  const Arguments check(operation.name, size_);
  Collective call{operation, describe(check.contiguous(inputs)), {}, inputs};
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensors parts;
    for (const Tensors& of_rank : outputs) {
      TORCH_CHECK_VALUE(of_rank.size() == inputs.size(), operation.name,
                        " needs as many outputs for each rank as there are inputs.");
      check.holds(parts.emplace_back(of_rank[i]), inputs[i]);
    }
    std::ranges::copy(check.one_per_rank(parts), std::back_inserter(call.outputs));
  }
  call.body = [](const Round& round) {
    auto parts = round.outputs.begin();
    for (const at::Tensor& input : round.inputs) {
      const auto first = std::exchange(parts, parts + round.transport.size());
      round.transport.exchange(repeated(round, input), Tensors(first, parts), round.timeout);
    }
  };
  return run(std::move(call), options);
}

Handle Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                const c10d::AllgatherOptions& options) {
  Tensors outputs{output}, inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Handle Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                const c10d::AllgatherOptions& options) {
  static const Operation operation("all_gather_single", OpType::_ALLGATHER_BASE);
  const Arguments check(operation.name, size_);
  check.holds_one_per_rank(check.contiguous(outputs), check.contiguous(inputs));
  Collective call{operation, describe(inputs), outputs, inputs};
  call.body = [](const Round& round) {
    for (size_t i = 0; i < round.outputs.size(); ++i) {
      round.transport.exchange(repeated(round, round.inputs[i]),
                               even_shares(round, round.outputs[i]), round.timeout);
    }
  };
  return run(std::move(call), options);
}

Handle Backend::gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  static const Operation operation("gather", OpType::GATHER);
  const Arguments check(operation.name, size_);
  const int root = check.rank(options.rootRank);
  const at::Tensor& input = check.only(check.contiguous(inputs));
  Collective call{operation, rooted(root, describe(input)), {}, inputs};
  if (root == rank_) call.outputs = check.one_per_rank(check.only(outputs));
  for (const at::Tensor& part : call.outputs) check.holds(part, input);
  call.body = [root](const Round& round) {
    round.transport.exchange(only_for(round, root, round.inputs[0]), round.outputs, round.timeout);
  };
  return run(std::move(call), options);
}

#ifdef C10D_BACKEND_HAS_HOOKS
Handle Backend::gather_single(at::Tensor& output, at::Tensor& input,
                              const c10d::GatherOptions& options) {
  static const Operation operation("gather_single", OpType::GATHER);
  const Arguments check(operation.name, size_);
  const int root = check.rank(options.rootRank);
  Collective call{operation, rooted(root, describe(input)), {}, check.contiguous({input})};
  if (root == rank_) {
    call.outputs = check.contiguous({output});
    check.holds(output, input, size_);
  }
  call.body = [root](const Round& round) {
    const Tensors parts = round.outputs.empty() ? Tensors() : even_shares(round, round.outputs[0]);
    round.transport.exchange(only_for(round, root, round.inputs[0]), parts, round.timeout);
  };
  return run(std::move(call), options);
}
#endif

Handle Backend::scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) {
  static const Operation operation("scatter", OpType::SCATTER);
  const Arguments check(operation.name, size_);
  const int root = check.rank(options.rootRank);
  const at::Tensor& output = check.only(check.dense(outputs));
  Collective call{operation, rooted(root, describe(output)), outputs};
  if (root == rank_) call.inputs = check.one_per_rank(check.only(inputs));
  for (const at::Tensor& part : call.inputs) check.holds(part, output);
  call.body = [root](const Round& round) {
    round.transport.exchange(round.inputs, only_for(round, root, round.outputs[0]), round.timeout);
  };
  return run(std::move(call), options);
}

Handle Backend::reduce_scatter(Tensors& outputs, Lists& inputs,
                               const c10d::ReduceScatterOptions& options) {
  static const Operation operation("reduce_scatter", OpType::REDUCE_SCATTER);
  const Arguments check(operation.name, size_);
  const at::Tensor& output = check.only(check.contiguous(outputs));
  const Tensors& parts = check.one_per_rank(check.only(inputs));
  check.same_dtype(parts, output);
  check.holds(output, parts[rank_]);
  const auto body = [](const Round& round, const Reduction& reduction) {
    const Tensors shares(round.inputs.begin(), round.inputs.begin() + round.transport.size());
    reduction.reduce_scatter(round.transport, round.outputs[0], shares, round.timeout);
  };
  return run(reducing({operation, describe(parts), outputs, parts}, options.reduceOp, body),
             options);
}

Handle Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                     const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output}, inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Handle Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                const c10d::ReduceScatterOptions& options) {
  static const Operation operation("reduce_scatter_single", OpType::_REDUCE_SCATTER_BASE);
  const Arguments check(operation.name, size_);
  check.holds_one_per_rank(check.dense(inputs), check.dense(outputs));
  const auto body = [](const Round& round, const Reduction& reduction) {
    for (size_t i = 0; i < round.outputs.size(); ++i) {
      reduction.reduce_scatter(round.transport, round.outputs[i],
                               even_shares(round, round.inputs[i]), round.timeout);
    }
  };
  return run(reducing({operation, describe(inputs), outputs, inputs}, options.reduceOp, body),
             options);
}

Handle Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  static const Operation operation("all_to_all", OpType::ALLTOALL);
  const Arguments check(operation.name, size_);
  for (const Tensors* parts : {&inputs, &outputs}) {
    check.contiguous(check.one_per_rank(*parts));
    check.same_dtype(*parts, inputs[0]);
  }
  Collective call{operation, dtype_name(inputs[0]), outputs, inputs};
  call.balance = all_to_all_balance(rank_, counts_of(inputs), counts_of(outputs));
  call.body = [](const Round& round) {
    round.transport.exchange(round.inputs, round.outputs, round.timeout);
  };
  return run(std::move(call), options);
}

Handle Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                              std::vector<int64_t>& output_splits,
                              std::vector<int64_t>& input_splits,
                              const c10d::AllToAllOptions& options) {
  static const Operation operation("all_to_all_single", OpType::ALLTOALL_BASE);
  const Arguments check(operation.name, size_);
  check.same_dtype(check.contiguous({output, input}), input);
  const std::vector<int64_t> sent = check.split_counts(input, input_splits);
  const std::vector<int64_t> received = check.split_counts(output, output_splits);
  Collective call{operation, dtype_name(input), {output}, {input}};
  call.balance = all_to_all_balance(rank_, sent, received);
  call.body = [=](const Round& round) {
    round.transport.exchange(round.inputs[0].split_with_sizes(sent),
                             round.outputs[0].split_with_sizes(received), round.timeout);
  };
  return run(std::move(call), options);
}

Handle Backend::send(Tensors& tensors, int peer, int tag) {
  const Arguments check("send", size_);
  return issued(communicator_.send(check.message(tensors), check.peer(peer, rank_), tag));
}

Handle Backend::recv(Tensors& tensors, int peer, int tag) {
  const Arguments check("recv", size_);
  return issued(communicator_.receive(check.message(tensors), check.peer(peer, rank_), tag));
}

Handle Backend::recvAnysource(Tensors& tensors, int tag) {
  const Arguments check("recv", size_);
  return issued(communicator_.receive(check.message(tensors), kAnyRank, tag));
}

}  // namespace openreg::distributed
