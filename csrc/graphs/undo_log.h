// A capture runs its kernels once, to learn their results' shapes. This takes their effects back.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <unordered_map>

namespace openreg {

class UndoLog {
 public:
  // Only the first call for each counts. The caller has waited for the work that writes `storage`.
  void save(const c10::Storage& storage);
  void save(at::Generator generator);

  // The device must be idle.
  void restore();

 private:
  struct Saved {
    c10::Storage storage;
    c10::Storage copy;
  };
  std::unordered_map<const c10::StorageImpl*, Saved> storages_;
  std::vector<std::pair<at::Generator, at::Tensor>> generators_;
};

}  // namespace openreg
