#include "boxed_values.h"

#include <openreg/boxed.h>

#include "../graphs/capture.h"

namespace openreg {

void run_boxed(const Launch& launch, c10::Stack& stack) {
  if (launch.kind() == Kind::Captured) return capture(launch, stack);
  if (launch.kind() == Kind::Fallback) return run_fallback(launch, stack);
  run_python(launch, stack);
}

c10::IValue map_tensors(const c10::IValue& value,
                        c10::function_ref<at::Tensor(const at::Tensor&)> convert) {
  if (value.isTensor()) return convert(value.toTensor());
  if (value.isTuple()) {
    std::vector<c10::IValue> items;
    for (const c10::IValue& item : value.toTupleRef().elements())
      items.push_back(map_tensors(item, convert));
    return c10::ivalue::Tuple::create(std::move(items));
  }
  if (value.isGenericDict()) {
    c10::impl::GenericDict dict = value.toGenericDict().copy();
    for (const auto& entry : dict) entry.setValue(map_tensors(entry.value(), convert));
    return dict;
  }
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(map_tensors(item, convert));
  return list;
}

void collect_tensors(const c10::IValue& value, c10::SmallVectorImpl<at::Tensor>& tensors) {
  if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) collect_tensors(item, tensors);
  } else if (value.isTensor() || value.isNone()) {
    tensors.push_back(value.isNone() ? at::Tensor() : value.toTensor());
  }
}

c10::TypeKind kind_of(const c10::Argument& argument) {
  const auto* optional = argument.real_type()->castRaw<c10::OptionalType>();
  return (optional ? optional->getElementType() : argument.real_type())->kind();
}

at::Tensor tensor_of(const Operand& operand) {
  return at::Tensor(
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(operand.tensor));
}

}  // namespace openreg
