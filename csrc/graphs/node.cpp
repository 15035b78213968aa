#include "node.h"

#include <c10/core/GradMode.h>

#include "../aten/boxed_values.h"
#include "../aten/transfer.h"
#include "../runtime/allocator.h"
#include "../runtime/kernel_mode.h"

namespace openreg {
namespace {

using at::Tensor;

// Up to this size, copy_'s own overhead is more than that of using one thread.
constexpr size_t kLargestPlainCopy = 64 << 10;

bool can_run_on_host(const Op& op) {
  const bool is_reference = op.kind(kernel_mode()) == Kind::Reference;
  const bool is_copy = op.host_wait() == HostWait::ForTransfers && host_offset();
  return (is_reference || is_copy) &&
         std::ranges::none_of(op.handle().schema().arguments(), [](const c10::Argument& argument) {
           return kind_of(argument) == c10::TypeKind::GeneratorType ||
                  kind_of(argument) == c10::TypeKind::DeviceObjType;
         });
}

// A structured op's out= form runs the same kernel, and needs no copy of its results.
std::optional<c10::OperatorHandle> out_form(const c10::OperatorHandle& op, c10::DispatchKey key) {
  const c10::FunctionSchema& schema = op.schema();
  if (schema.is_mutable() ||
      !op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional)) {
    return std::nullopt;
  }
  const auto& inputs = schema.arguments();
  for (const std::string& overload : {schema.overload_name() + "_out", std::string("out"),
                                      std::string("out_mode"), std::string("grad_input")}) {
    const auto out = c10::Dispatcher::singleton().findSchema({schema.name(), overload});
    if (!out || !out->hasKernelForDispatchKey(key)) continue;
    const auto& all = out->schema().arguments();
    if (all.size() == inputs.size() + schema.returns().size() && all[inputs.size()].is_out() &&
        std::equal(inputs.begin(), inputs.end(), all.begin())) {
      return out;
    }
  }
  return std::nullopt;
}

BoxedCall on_cpu(c10::OperatorHandle op, c10::DispatchKeySet keys) {
  return [op, keys](c10::Stack& stack) { op.redispatchBoxed(keys, &stack); };
}

void store(const Tensor& result, const Tensor& place) {
  if (!place.defined() || place.numel() == 0) return;
  if (result.const_data_ptr() == place.const_data_ptr()) return;
  if (place.is_cpu() && place.nbytes() <= kLargestPlainCopy && place.is_contiguous() &&
      result.is_contiguous() && result.nbytes() == place.nbytes()) {
    std::memcpy(place.mutable_data_ptr(), result.const_data_ptr(), place.nbytes());
  } else {
    place.copy_(result);
  }
}

Tensor alias_of(const Tensor& tensor) {
  return alias_on(*tensor.unsafeGetTensorImpl(), tensor.storage());
}

}  // namespace

Node::Node(const Op& op, BoxedCall call, c10::Stack arguments, c10::Stack results)
    : name_(&op.name()),
      grad_mode_(c10::GradMode::is_enabled()),
      on_device_{std::move(call), std::move(arguments)} {
  const c10::FunctionSchema& schema = op.handle().schema();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!schema.returns()[i].alias_info()) collect_tensors(results[i], on_device_.results);
  }
  for (Tensor& result : on_device_.results) {
    if (result.defined() && !result.is_privateuseone()) result.reset();
  }
  c10::SmallVector<Tensor, 3> outs;
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    if (schema.arguments()[i].is_out()) collect_tensors(on_device_.arguments[i], outs);
  }
  for (const Tensor& out : outs) on_device_.outs.emplace_back(out, alias_of(out));
  if (can_run_on_host(op)) on_host_ = host_form(op);
}

Node::Form Node::host_form(const Op& op) const {
  std::unordered_map<const c10::TensorImpl*, Tensor> views;
  const auto view = [&](const Tensor& tensor) -> Tensor {
    if (!tensor.defined() || !tensor.is_privateuseone()) return tensor;
    Tensor& host = views[tensor.unsafeGetTensorImpl()];
    if (!host.defined()) host = host_alias(tensor);
    return host;
  };
  Form form{on_cpu(op.handle(), op.cpu_keys())};
  for (const c10::IValue& value : on_device_.arguments) {
    form.arguments.push_back(map_tensors(value, view));
  }
  for (const Tensor& result : on_device_.results) form.results.push_back(view(result));
  for (const auto& [out, place] : on_device_.outs) form.outs.emplace_back(view(out), view(place));
  if (const auto out = out_form(op.handle(), op.cpu_keys().highestPriorityTypeId())) {
    form.call = on_cpu(*out, op.cpu_keys());
    form.arguments.insert(form.arguments.end(), form.results.begin(), form.results.end());
    form.results.clear();
  }
  return form;
}

void Node::Form::run(c10::Stack& stack) const {
  stack.assign(arguments.begin(), arguments.end());
  call(stack);
  for (const auto& [out, place] : outs) {
    if (out.const_data_ptr() == place.const_data_ptr()) continue;
    place.copy_(out);
    out.set_(place);
  }
  if (results.empty()) return;
  c10::SmallVector<Tensor, 3> fresh;
  for (const c10::IValue& value : stack) collect_tensors(value, fresh);
  for (size_t i = 0; i < results.size(); ++i) store(fresh[i], results[i]);
}

void Node::replay(c10::Stack& scratch) const {
  c10::GradMode::set_enabled(grad_mode_);
  on_device_.run(scratch);
}

void Node::replay_on_host(c10::Stack& scratch) const {
  c10::GradMode::set_enabled(grad_mode_);
  on_host_->run(scratch);
}

}  // namespace openreg
