// A reduce op with NCCL's meaning, applied to flat CPU tensors across the ranks.
#pragma once

#include "transport.h"

namespace openreg::distributed {

class Reduction {
 public:
  // Throws unless `op` applies to every one of `operands`.
  Reduction(const c10d::ReduceOp& op, const Tensors& operands);

  std::string name() const;

  // PREMUL_SUM's factor, if it is a tensor. It must be the last of a call's inputs.
  const at::Tensor& factor_tensor() const { return factor_tensor_; }
  Reduction with_factor_from(const Tensors& inputs) const;

  void all_reduce(Transport& transport, const at::Tensor& data, Timeout timeout) const;

  // `shares` are by the rank that reduces them. Empty or undefined ones are left out.
  void reduce_scatter(Transport& transport, const at::Tensor& result, Tensors shares,
                      Timeout timeout) const;

 private:
  c10d::ReduceOp::RedOpType combiner(at::ScalarType dtype) const;
  double factor_before(at::ScalarType dtype, int ranks) const;
  void combine(const at::Tensor& total, const at::Tensor& share) const;
  void conclude(const at::Tensor& total, int ranks) const;

  c10d::ReduceOp::RedOpType op_;
  double factor_ = 1;
  at::Tensor factor_tensor_;
};

// As in "float32".
std::string dtype_name(const at::Tensor& tensor);

}  // namespace openreg::distributed
