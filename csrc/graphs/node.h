// One captured launch, with its tensors fixed at their addresses.
#pragma once

#include <ATen/core/stack.h>
#include <openreg/launch.h>

#include <functional>

namespace openreg {

// Replaces an op's arguments on top of the stack with its results.
using BoxedCall = std::function<void(c10::Stack&)>;

class Node {
 public:
  // `op` has run once, on `arguments`. Neither those nor `results` own memory of the graph's pool.
  Node(const Op& op, BoxedCall call, c10::Stack arguments, c10::Stack results);

  // Through the dispatcher, so that observers see a launch.
  void replay(c10::Stack& scratch) const;

  // For reference kernels, the host views are made once, and a replay calls ATen's CPU kernel.
  bool has_host_form() const { return on_host_.has_value(); }
  void replay_on_host(c10::Stack& scratch) const;

  const std::string& name() const { return *name_; }

 private:
  struct Form {
    BoxedCall call;
    c10::Stack arguments;
    // Where each fresh result has to go.
    c10::SmallVector<at::Tensor, 3> results;
    // Each out= argument, beside an alias that stays put if the kernel points it elsewhere.
    std::vector<std::pair<at::Tensor, at::Tensor>> outs;

    void run(c10::Stack& stack) const;
  };

  Form host_form(const Op& op) const;

  const std::string* name_;
  // Some kernels save what a backward needs only while gradients are on.
  bool grad_mode_;
  Form on_device_;
  std::optional<Form> on_host_;
};

}  // namespace openreg
