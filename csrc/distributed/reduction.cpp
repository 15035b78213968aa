#include "reduction.h"

#include <ranges>

namespace openreg::distributed {
namespace {

using enum c10d::ReduceOp::RedOpType;

constexpr std::array kNames{"SUM",  "AVG", "PRODUCT", "MIN",       "MAX",
                            "BAND", "BOR", "BXOR",    "PREMUL_SUM"};

// Up to this many bytes from all ranks together, latency is all that an all-reduce costs.
constexpr size_t kSmallBytes = 64 << 10;

bool applies(c10d::ReduceOp::RedOpType op, at::ScalarType dtype) {
  switch (dtype) {
    case at::kHalf:
    case at::kBFloat16:
    case at::kFloat:
    case at::kDouble:
      return op != BAND && op != BOR && op != BXOR;
    case at::kComplexHalf:
    case at::kComplexFloat:
    case at::kComplexDouble:
      return op == SUM || op == AVG || op == PREMUL_SUM;
    case at::kChar:
    case at::kByte:
    case at::kInt:
    case at::kLong:
      return op != PREMUL_SUM;
    case at::kBool:
      return op != PREMUL_SUM && op != AVG;
    default:
      return false;
  }
}

at::Tensor as_real(const at::Tensor& data) {
  return data.is_complex() ? at::view_as_real(data).flatten() : data;
}

}  // namespace

std::string dtype_name(const at::Tensor& tensor) {
  return std::string(c10::getDtypeNames(tensor.scalar_type()).first);
}

Reduction::Reduction(const c10d::ReduceOp& op, const Tensors& operands) : op_(op.op_) {
  TORCH_CHECK_VALUE(op_ < kNames.size(), "ReduceOp.UNUSED is no reduction. Use ReduceOp.SUM.");
  for (const at::Tensor& operand : operands) {
    TORCH_CHECK_TYPE(applies(op_, operand.scalar_type()), "Cannot use ReduceOp.", name(), " with ",
                     dtype_name(operand), " tensors. Convert them, or choose another op.");
  }
  if (op_ != PREMUL_SUM) return;
  const auto* factor = static_cast<const c10d::PreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK_VALUE(factor, "PREMUL_SUM needs a factor, as in ReduceOp.PREMUL_SUM(0.5).");
  factor_ = factor->double_factor;
  factor_tensor_ = factor->tensor_factor;
}

std::string Reduction::name() const {
  return kNames[op_];
}

Reduction Reduction::with_factor_from(const Tensors& inputs) const {
  Reduction known = *this;
  if (factor_tensor_.defined()) known.factor_ = inputs.back().item<double>();
  return known;
}

c10d::ReduceOp::RedOpType Reduction::combiner(at::ScalarType dtype) const {
  if (op_ == AVG || op_ == PREMUL_SUM) return SUM;
  // Gloo adds booleans as bytes, which leaves invalid ones.
  return op_ == SUM && dtype == at::kBool ? MAX : op_;
}

// A float16 sum can overflow where its mean does not.
double Reduction::factor_before(at::ScalarType dtype, int ranks) const {
  return op_ == AVG && dtype == at::kHalf ? 1.0 / ranks : factor_;
}

void Reduction::conclude(const at::Tensor& total, int ranks) const {
  if (op_ != AVG || total.scalar_type() == at::kHalf) return;
  total.is_floating_point() ? total.div_(ranks) : total.div_(ranks, "trunc");
}

void Reduction::combine(const at::Tensor& total, const at::Tensor& share) const {
  at::Tensor out = total;
  switch (combiner(total.scalar_type())) {
    case PRODUCT:
      return void(out.mul_(share));
    case MIN:
      return void(at::minimum_out(out, total, share));
    case MAX:
      return void(at::maximum_out(out, total, share));
    case BAND:
      return void(out.bitwise_and_(share));
    case BOR:
      return void(out.bitwise_or_(share));
    case BXOR:
      return void(out.bitwise_xor_(share));
    default:
      return void(out.add_(share));
  }
}

void Reduction::all_reduce(Transport& transport, const at::Tensor& data, Timeout timeout) const {
  if (data.numel() == 0) return;
  Tensors real{as_real(data)};
  const double factor = factor_before(real[0].scalar_type(), transport.size());
  if (factor != 1) real[0].mul_(factor);
  if (data.nbytes() * transport.size() <= kSmallBytes) {
    // One exchange, where Gloo's ring takes two for each other rank. Every rank combines the shares
    // in the same order, and so gets the same bits.
    const Tensors shares = real[0].new_empty({transport.size(), real[0].numel()}).unbind();
    transport.exchange(Tensors(transport.size(), real[0]), shares, timeout);
    real[0].copy_(shares[0]);
    for (const at::Tensor& share : shares | std::views::drop(1)) combine(real[0], share);
  } else {
    c10d::AllreduceOptions options;
    options.reduceOp = combiner(data.scalar_type());
    options.timeout = timeout;
    transport.gloo().allreduce(real, options)->wait();
  }
  conclude(real[0], transport.size());
}

void Reduction::reduce_scatter(Transport& transport, const at::Tensor& result, Tensors shares,
                               Timeout timeout) const {
  for (at::Tensor& share : shares) {
    if (!share.defined()) continue;
    share = as_real(share);
    const double factor = factor_before(share.scalar_type(), transport.size());
    if (factor != 1) share = share * factor;
  }
  const std::vector<Transport::Message> sends = transport.start_sends(shares);
  if (result.defined() && result.numel() > 0) {
    const at::Tensor total = as_real(result);
    const at::Tensor& own = shares[transport.rank()];
    if (own.const_data_ptr() != total.const_data_ptr()) total.copy_(own);
    const at::Tensor incoming = at::empty_like(total);
    for (int step = 1; step < transport.size(); ++step) {
      Tensors from_one(transport.size());
      from_one[(transport.rank() + step) % transport.size()] = incoming;
      transport.exchange({}, from_one, timeout);
      combine(total, incoming);
    }
    conclude(total, transport.size());
  }
  transport.finish(sends, timeout);
}

}  // namespace openreg::distributed
