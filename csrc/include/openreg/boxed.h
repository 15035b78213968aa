// The kinds of kernel that take their arguments as IValues: Python ones, the fallback and capture.
#pragma once

#include <ATen/core/boxing/impl/boxing.h>
#include <openreg/launch.h>

namespace openreg {

// Replaces the op's arguments on top of `stack` with its results.
OPENREG_API void run_boxed(const Launch& launch, c10::Stack& stack);

// Out of line and cold, to keep boxing off a wrapper's fast path.
template <class Result, class... Args>
[[gnu::noinline, gnu::cold]] Result boxed(const Launch& launch, const Args&... args) {
  c10::Stack stack;
  stack.reserve(sizeof...(Args));
  (stack.push_back(c10::IValue(args)), ...);
  run_boxed(launch, stack);
  if constexpr (!std::is_void_v<Result>) return c10::impl::PopResult<Result>::call(stack);
}

// A structured Python kernel runs in two steps. Its wrapper keeps the op's inputs here, then
// PyTorch's shape function prepares the outputs and calls run() with them.
class OPENREG_API StructuredPythonCall {
 public:
  template <class... Args>
  explicit StructuredPythonCall(const Launch& launch, const Args&... inputs) : launch_(launch) {
    (inputs_.emplace_back(inputs), ...);
    enter();
  }
  StructuredPythonCall(const StructuredPythonCall&) = delete;
  ~StructuredPythonCall();

  // `promoted` is the dtype that an elementwise op computes in.
  static void run(at::TensorList outputs, at::ScalarType promoted = at::ScalarType::Undefined);

 private:
  void enter();

  const Launch& launch_;
  c10::SmallVector<c10::IValue, 6> inputs_;
  StructuredPythonCall* outer_ = nullptr;
};

}  // namespace openreg
