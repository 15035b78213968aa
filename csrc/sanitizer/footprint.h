// The bytes that a strided tensor occupies.
#pragma once

#include <c10/core/TensorImpl.h>
#include <c10/util/SmallVector.h>

namespace openreg {

struct Range {
  uintptr_t start = 0;
  uintptr_t end = 0;

  static Range of(const void* address, size_t bytes) {
    return {reinterpret_cast<uintptr_t>(address), reinterpret_cast<uintptr_t>(address) + bytes};
  }
  bool overlaps(Range other) const { return start < other.end && other.start < end; }
  bool contains(Range other) const { return start <= other.start && other.end <= end; }
  bool operator==(const Range&) const = default;
};

// One run of bytes, repeated along each of some steps.
class Footprint {
 public:
  explicit Footprint(Range run) : run_(run) {}
  // `tensor` is dense and has elements.
  explicit Footprint(const c10::TensorImpl& tensor);

  Range span() const { return {run_.start, run_.end + reach_}; }
  bool has_gaps() const { return !steps_.empty(); }

  // Exact, so that interleaved slices such as x[::2] and x[1::2] do not overlap.
  bool overlaps(const Footprint& other) const;
  // May miss a cover, but never claims a wrong one.
  bool covers(const Footprint& other) const;
  // Takes in a neighbour of the same steps, such as the next row or column, if that is exact.
  bool try_extend(const Footprint& other);

  struct Step {
    int64_t stride;
    int64_t repeats;  // after the first

    bool operator==(const Step&) const = default;
  };

 private:
  Range run_;
  c10::SmallVector<Step, 2> steps_;
  int64_t reach_ = 0;
};

}  // namespace openreg
