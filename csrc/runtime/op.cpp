#include <openreg/device.h>
#include <openreg/op.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/library.h>

#include <algorithm>
#include <mutex>
#include <string_view>
#include <unordered_set>

namespace openreg {
namespace {

struct PlacementRule {
  std::string_view op;
  std::string_view argument;
  Placement placement;
};

// Where CUDA differs from what `device_check` implies.
constexpr PlacementRule kPlacementRules[] = {
    {"copy_", "src", Placement::Anywhere},
    {"copy_sparse_to_sparse_", "src", Placement::Anywhere},
    {"_nested_from_padded", "cpu_nested_shape_example", Placement::Cpu},
    {"_nested_view_from_buffer", "nested_size", Placement::Cpu},
    {"_nested_view_from_buffer", "nested_strides", Placement::Cpu},
    {"_nested_view_from_buffer", "offsets", Placement::Cpu},
    {"index", "self", Placement::DeviceOnly},
    {"index", "indices", Placement::Cpu},
    {"_index_put_impl_", "indices", Placement::Cpu},
    {"_index_put_impl_", "values", Placement::AnyScalar},
    {"fill_", "value", Placement::AnyScalar},
    {"masked_fill_", "mask", Placement::DeviceOnly},
    {"index_fill_", "index", Placement::DeviceOnly},
    {"bernoulli_", "p", Placement::Cpu},
    {"addcdiv", "self", Placement::DeviceOnly},
    {"addcdiv", "tensor1", Placement::DeviceOnly},
    {"addcdiv", "tensor2", Placement::DeviceOnly},
    {"addcdiv_", "tensor1", Placement::DeviceOnly},
    {"addcdiv_", "tensor2", Placement::DeviceOnly},
    {"addcmul", "self", Placement::DeviceOnly},
    {"addcmul", "tensor1", Placement::DeviceOnly},
    {"addcmul_", "tensor1", Placement::DeviceOnly},
    {"fbgemm_linear_fp16_weight", "packed_weight", Placement::Cpu},
    {"fbgemm_linear_fp16_weight_fp32_activation", "packed_weight", Placement::Cpu},
    {"fbgemm_linear_int8_weight", "packed", Placement::Cpu},
    {"fbgemm_linear_int8_weight_fp32_activation", "packed", Placement::Cpu},
    {"_fused_adam_", "lr", Placement::Cpu},
    {"_fused_adamw_", "lr", Placement::Cpu},
    {"_fused_adagrad_", "lr", Placement::Cpu},
    {"_fused_sgd_", "lr", Placement::Cpu},
};

// These update their running statistics without saying so in their schemas.
constexpr std::string_view kUndeclaredWriters[] = {"native_batch_norm", "batch_norm_update_stats",
                                                   "batch_norm_gather_stats",
                                                   "batch_norm_gather_stats_with_counts"};

// PyTorch tags the ops whose results' shapes depend on values. These are the exceptions.
constexpr std::pair<std::string_view, HostWait> kHostWaits[] = {
    {"copy_", HostWait::ForTransfers},        {"index", HostWait::ForMasks},
    {"_index_put_impl_", HostWait::ForMasks}, {"repeat_interleave", HostWait::WithoutOutputSize},
    {"_ctc_loss", HostWait::Never},           {"_unique", HostWait::Always},
    {"_to_sparse", HostWait::Always},         {"_to_sparse_csr", HostWait::Always},
    {"_to_sparse_csc", HostWait::Always},     {"linalg_eig", HostWait::Always},
    {"linalg_eigvals", HostWait::Always},     {"_linalg_eigvals", HostWait::Always},
    {"_linalg_eigh", HostWait::Always},       {"_linalg_svd", HostWait::Always},
    {"cholesky", HostWait::Always},
};

HostWait host_wait_of(std::string_view op, const c10::OperatorHandle& handle) {
  for (const auto& [name, wait] : kHostWaits) {
    if (name == op) return wait;
  }
  const c10::FunctionSchema& schema = handle.schema();
  if (schema.argumentIndexWithName("check_errors")) return HostWait::ToCheckErrors;
  // A tensor of standard deviations is checked for a negative one.
  if (op == "normal" && schema.arguments()[1].type() == c10::TensorType::get())
    return HostWait::Always;
  const bool reads_back =
      handle.hasTag(at::Tag::dynamic_output_shape) || handle.hasTag(at::Tag::data_dependent_output);
  return reads_back ? HostWait::Always : HostWait::Never;
}

const std::string& intern(std::string name) {
  static std::mutex mutex;
  static auto& names = *new std::unordered_set<std::string>;
  const std::lock_guard lock(mutex);
  return *names.insert(std::move(name)).first;
}

Parameter describe(std::string_view op, const c10::Argument& argument, DeviceCheck check) {
  const c10::AliasInfo* alias = argument.alias_info();
  const bool written =
      (alias && alias->isWrite()) ||
      (argument.name().starts_with("running_") && std::ranges::count(kUndeclaredWriters, op) > 0);
  for (const PlacementRule& rule : kPlacementRules) {
    if (rule.op == op && rule.argument == argument.name()) return {written, rule.placement};
  }
  const bool takes_scalars = check == DeviceCheck::NoCheck && !written;
  return {written, takes_scalars ? Placement::CpuScalar : Placement::DeviceOnly};
}

Kind first_available(std::initializer_list<Kind> precedence, std::initializer_list<Kind> listed) {
  for (Kind kind : precedence) {
    const bool can_run = kind != Kind::Reference || host_offset();
    if (can_run && std::ranges::count(listed, kind) > 0) return kind;
  }
  return Kind::Fallback;
}

}  // namespace

c10::OperatorHandle find_op(const std::string& name) {
  const c10::OperatorName parsed = torch::jit::parseName(name);
  return c10::Dispatcher::singleton().findSchemaOrThrow(parsed.name.c_str(),
                                                        parsed.overload_name.c_str());
}

c10::OperatorHandle define_op(const char* name_space, const std::string& schema) {
  auto* library = new torch::Library(torch::Library::FRAGMENT, name_space, {}, __FILE__, __LINE__);
  library->def(schema.c_str());
  return find_op(c10::str(name_space, "::", schema.substr(0, schema.find('('))));
}

bool Op::updates_silently(size_t position) const {
  return parameters_[position].written && !handle_.schema().arguments()[position].alias_info();
}

Op::Op(const char* name, const char* overload, DeviceCheck check, std::initializer_list<Kind> kinds,
       c10::DispatchKey cpu_key)
    : Op(c10::Dispatcher::singleton().findSchemaOrThrow(name, overload), check, kinds, cpu_key) {}

Op::Op(c10::OperatorHandle handle, DeviceCheck check, std::initializer_list<Kind> kinds,
       c10::DispatchKey cpu_key)
    : handle_(handle),
      name_(intern(c10::toString(handle.operator_name()))),
      cpu_keys_(cpu_key),
      slots_{
          first_available(
              {Kind::Portable, Kind::Cpp, Kind::Reference, Kind::Python, Kind::Decompose}, kinds),
          first_available({Kind::Portable, Kind::Python, Kind::Decompose, Kind::Cpp}, kinds)} {
  constexpr std::string_view kAten = "aten::";
  std::string_view name = handle.schema().name();
  if (name.starts_with(kAten)) name.remove_prefix(kAten.size());
  host_wait_ = host_wait_of(name, handle);
  for (const c10::Argument& argument : handle.schema().arguments()) {
    parameters_.push_back(describe(name, argument, check));
  }
}

}  // namespace openreg
