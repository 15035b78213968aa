// Runs one group's communication for one type of device, ordered on streams as NCCL's is.
//
// A blocking call is a launch on the current stream. Any other is a launch on a stream of the
// group's, which first waits for the current one. That stream carries only the order: the bytes
// move on a host thread, so that a peer which is late can never hold up a stream that the pool
// shares.
#pragma once

#include <openreg/op.h>

#include <map>

#include "lane.h"
#include "work.h"

namespace openreg::distributed {

// The name under which a launch shows, such as "distributed::all_reduce".
struct Operation {
  Operation(const char* name, c10d::OpType type);

  const char* name;
  c10d::OpType type;
  Op op;
};

// What a collective's body works with. The tensors are flat and on the CPU.
struct Round {
  Transport& transport;
  Tensors outputs;
  Tensors inputs;
  Timeout timeout;
};

struct Collective {
  const Operation& operation;
  // What must be the same on every rank, as in "SUM, float32[8]".
  std::string arguments{};
  Tensors outputs{};
  Tensors inputs{};
  bool reads_outputs = false;
  uint64_t balance = 0;
  // For one with no operands.
  std::optional<c10::Device> device{};
  std::function<void(const Round&)> body{};
};

class Communicator {
 public:
  Communicator(c10::intrusive_ptr<c10d::Backend> gloo, Timeout timeout);

  template <class Options>
  c10::intrusive_ptr<Work> run(Collective collective, const Options& options) {
    const bool is_set = options.timeout != c10d::kUnsetTimeout;
    return run(std::move(collective), options.asyncOp, is_set ? options.timeout : timeout.load());
  }
  c10::intrusive_ptr<Work> send(const at::Tensor& tensor, int peer, int tag);
  c10::intrusive_ptr<Work> receive(const at::Tensor& tensor, int peer, int tag);

  // Both make later calls throw. shutdown() first lets the collectives so far finish.
  void shutdown();
  void abort();
  // For the interpreter's exit, after which no thread may touch a tensor.
  static void abort_all();

  uint64_t collectives_so_far() const { return collectives_; }

  std::atomic<Timeout> timeout;
  std::string group_name;

 private:
  struct Job;
  struct Streams {
    c10::Stream launches, futures;
  };

  c10::intrusive_ptr<Work> run(Collective collective, bool is_async, Timeout timeout);
  c10::intrusive_ptr<Work> transfer(const Operation& operation, const at::Tensor& tensor, int peer,
                                    int tag);
  // `channel` is a peer's rank for a send or receive, which NCCL does not order after collectives.
  Job launch(Collective& call, std::string description, bool is_async, int channel);
  Streams streams_for(c10::DeviceIndex device, int channel);

  const std::shared_ptr<Transport> transport_;
  Lane lane_;
  std::atomic<uint64_t> collectives_ = 0;
  std::mutex streams_mutex_;
  std::map<std::pair<c10::DeviceIndex, int>, Streams> streams_;
};

// As in "float32[8], int64[2]". Ranks need agree only on these, not on shapes.
std::string describe(at::TensorList tensors);

}  // namespace openreg::distributed
