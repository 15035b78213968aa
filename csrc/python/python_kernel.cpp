// Finds the Python kernel for a launch, and prepares its outputs.
#include "python_kernel.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/empty_strided.h>
#include <openreg/boxed.h>

#include "callbacks.h"
#include "kernel_call.h"

namespace openreg {
namespace {

constexpr size_t kMaxPredictions = 1024;

thread_local StructuredPythonCall* structured_call = nullptr;

// Appends all that a shape function may look at.
void describe(const c10::IValue& value, std::string& key) {
  const auto append = [&](const auto* data, size_t count) {
    key.append(reinterpret_cast<const char*>(data), count * sizeof(*data));
  };
  const auto add = [&](char tag, auto number) {
    key += tag;
    append(&number, 1);
  };
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    add(tensor.unsafeGetTensorImpl()->is_wrapped_number() ? 'w' : 't', tensor.scalar_type());
    add(tensor.is_cpu() ? 'h' : 'd', tensor.dim());
    append(tensor.sizes().data(), tensor.dim());
    append(tensor.strides().data(), tensor.dim());
  } else if (value.isList()) {
    add('l', value.toListRef().size());
    for (const c10::IValue& item : value.toListRef()) describe(item, key);
  } else if (value.isInt()) {
    add('i', value.toInt());
  } else if (value.isDouble()) {
    add('f', value.toDouble());
  } else if (value.isBool()) {
    add('b', value.toBool());
  } else if (value.isNone() || value.isTensor() || value.isGenerator()) {
    key += 'n';
  } else {
    key += c10::str('<', value, '>');
  }
}

PythonKernel& kernel_for(const Launch& launch) {
  // Never destroyed: there is no interpreter left by then. The GIL guards it.
  static auto& bound = *new std::unordered_map<const Op*, PythonKernel>;
  const Op& op = launch.op();
  if (const auto found = bound.find(&op); found != bound.end()) return found->second;
  const py::object binding = callback("bind")(op.name(), launch.kind() == Kind::Decompose);
  return bound.try_emplace(&op, binding).first->second;
}

// Applies PyTorch's rules to a tensor that the caller gave to hold a result.
void prepare_given(const at::Tensor& given, const at::Tensor& predicted, bool is_out,
                   const PythonKernel& kernel, const Launch& launch) {
  const at::ScalarType wanted = predicted.scalar_type();
  TORCH_CHECK(kernel.is_elementwise || given.scalar_type() == wanted,
              "Expected out tensor to have dtype ", predicted.dtype(), ", but got ", given.dtype(),
              " instead");
  TORCH_CHECK(c10::canCast(wanted, given.scalar_type()), "result type ", wanted,
              " can't be cast to the desired output type ", given.scalar_type());
  TORCH_CHECK(is_out || given.sizes() == predicted.sizes(), "output with shape ", given.sizes(),
              " doesn't match the broadcast shape ", predicted.sizes());
  if (at::native::resize_output(given, predicted.sizes())) {
    given.as_strided_(predicted.sizes(), predicted.strides());
  }
  at::assert_no_internal_overlap(given);
  for (const Operand& input : launch.operands()) {
    if (!input.written) at::assert_no_partial_overlap(given, tensor_of(input));
  }
}

// A kernel that draws random numbers for an expanded tensor would repeat them.
void check_random_fill(const Launch& launch) {
  if (!launch.op().handle().hasTag(at::Tag::nondeterministic_seeded)) return;
  for (const Operand& operand : launch.operands()) {
    if (operand.written) at::assert_no_internal_overlap(tensor_of(operand));
  }
}

}  // namespace

PythonKernel::PythonKernel(const py::handle& binding)
    : function(binding.attr("function")),
      declared(find_op(binding.attr("declared").cast<std::string>())),
      keywords(binding.attr("keywords")),
      shape_function(binding.attr("shape_function")),
      takes_tensors(binding.attr("takes_tensors").cast<bool>()),
      widens(binding.attr("widens").cast<bool>()),
      has_dim(binding.attr("has_dim").cast<bool>()),
      is_elementwise(binding.attr("is_elementwise").cast<bool>()),
      fills_outputs(std::ranges::any_of(declared.schema().arguments(), &c10::Argument::is_out)) {}

std::shared_ptr<const Prediction> PythonKernel::predict(const c10::FunctionSchema& schema,
                                                        c10::ArrayRef<c10::IValue> arguments) {
  static const auto unknown = std::make_shared<const Prediction>();
  if (shape_function.is_none()) return unknown;
  std::string key;
  key.reserve(256);
  key += static_cast<char>(c10::get_default_dtype_as_scalartype());
  for (const c10::IValue& value : arguments) describe(value, key);
  if (const auto found = predictions_.find(key); found != predictions_.end()) return found->second;

  py::list values;
  for (size_t i = 0; i < arguments.size(); ++i) {
    values.append(to_python(schema.arguments()[i], arguments[i]));
  }
  const py::tuple answer = shape_function(values);
  Prediction prediction{std::nullopt, answer[1].cast<std::optional<at::ScalarType>>()};
  if (!answer[0].is_none()) {
    prediction.outputs.emplace();
    for (const py::handle output : answer[0]) {
      prediction.outputs->push_back(output.is_none() ? at::Tensor() : output.cast<at::Tensor>());
    }
  }
  if (predictions_.size() == kMaxPredictions) predictions_.clear();
  return predictions_[key] = std::make_shared<const Prediction>(std::move(prediction));
}

void run_kernel(PythonKernel& kernel, const Launch& launch, c10::Stack& stack) {
  const c10::FunctionSchema& schema = launch.op().handle().schema();
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, schema.arguments().size());
  const size_t out_count = std::ranges::count_if(schema.arguments(), &c10::Argument::is_out);
  const auto inputs = arguments.slice(0, arguments.size() - out_count);
  const auto prediction = kernel.predict(schema, arguments);
  check_random_fill(launch);

  // The caller's tensors for the results: those of out=, or the first argument of an in-place form.
  const bool serves_in_place = launch.op().handle() != kernel.declared && out_count == 0 &&
                               schema.is_mutable({c10::SchemaArgType::input, 0});
  const auto given = serves_in_place ? inputs.slice(0, 1) : arguments.slice(inputs.size());
  Outputs outputs;
  for (const c10::IValue& value : given) collect_tensors(value, outputs);
  for (size_t i = 0; prediction->outputs && i < prediction->outputs->size(); ++i) {
    const at::Tensor& predicted = (*prediction->outputs)[i];
    if (given.empty() && kernel.fills_outputs) {
      outputs.push_back(allocate_like(predicted, launch.device()));
    } else if (i < outputs.size() && predicted.defined()) {
      prepare_given(outputs[i], predicted, !serves_in_place, kernel, launch);
    }
  }

  c10::Stack results = KernelCall(kernel, launch, *prediction).run(inputs, outputs);
  if (!given.empty()) {
    results.assign(given.begin(), given.begin() + std::min(given.size(), schema.returns().size()));
  }
  torch::jit::drop(stack, arguments.size());
  std::ranges::move(results, std::back_inserter(stack));
}

void run_python(const Launch& launch, c10::Stack& stack) {
  in_python([&] { run_kernel(kernel_for(launch), launch, stack); });
}

void StructuredPythonCall::enter() {
  outer_ = std::exchange(structured_call, this);
}

StructuredPythonCall::~StructuredPythonCall() {
  structured_call = outer_;
}

void StructuredPythonCall::run(at::TensorList outputs, at::ScalarType promoted) {
  const StructuredPythonCall& call = *structured_call;
  Prediction prediction{.outputs_are_sized = true};
  if (promoted != at::ScalarType::Undefined) prediction.promoted = promoted;
  in_python([&] {
    KernelCall(kernel_for(call.launch_), call.launch_, prediction).run(call.inputs_, outputs);
  });
}

}  // namespace openreg
