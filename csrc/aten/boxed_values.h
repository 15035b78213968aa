// Working with an op's arguments as IValues.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>
#include <openreg/launch.h>

namespace openreg {

// A boxed kernel pops its arguments, which its launch's observers read until the launch has ended.
inline c10::SmallVector<c10::IValue, 8> kept_arguments(const Op& op, const c10::Stack& stack) {
  return {stack.end() - op.handle().schema().arguments().size(), stack.end()};
}

// The kinds that run_boxed() picks from, besides capture.
void run_python(const Launch& launch, c10::Stack& stack);
void run_fallback(const Launch& launch, c10::Stack& stack);

// Returns `value` with `convert` applied to each tensor in it.
c10::IValue map_tensors(const c10::IValue& value,
                        c10::function_ref<at::Tensor(const at::Tensor&)> convert);

// Appends each tensor in `value`, and an undefined one for None.
void collect_tensors(const c10::IValue& value, c10::SmallVectorImpl<at::Tensor>& tensors);

// The argument's type, without its `?`.
c10::TypeKind kind_of(const c10::Argument& argument);

at::Tensor tensor_of(const Operand& operand);

}  // namespace openreg
