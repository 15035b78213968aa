#include "footprint.h"

#include <algorithm>

namespace openreg {
namespace {

using Step = Footprint::Step;

// Whether some number of each step adds up to between `low` and `high`. `reach` is what all do.
bool can_reach(c10::ArrayRef<Step> longest_first, int64_t reach, int64_t low, int64_t high) {
  if (high < 0 || low > reach) return false;
  if (longest_first.empty()) return true;
  const auto [stride, repeats] = longest_first.front();
  const int64_t rest = reach - stride * repeats;
  const int64_t fewest = std::max<int64_t>(0, (low - rest + stride - 1) / stride);
  for (int64_t count = fewest; count <= std::min(repeats, high / stride); ++count) {
    const int64_t covered = count * stride;
    if (can_reach(longest_first.slice(1), rest, low - covered, high - covered)) return true;
  }
  return false;
}

}  // namespace

Footprint::Footprint(const c10::TensorImpl& tensor) {
  const auto itemsize = static_cast<int64_t>(tensor.itemsize());
  const char* first =
      static_cast<const char*>(tensor.unsafe_storage().data()) + tensor.storage_offset() * itemsize;
  if (tensor.is_non_overlapping_and_dense()) {
    run_ = Range::of(first, tensor.numel() * itemsize);
    return;
  }
  c10::SmallVector<Step, 6> steps;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1)
      steps.push_back({tensor.stride(dim) * itemsize, tensor.size(dim) - 1});
  }
  std::ranges::sort(steps, {}, &Step::stride);
  int64_t length = itemsize;
  for (const Step& step : steps) {
    (step.stride <= length ? length : reach_) += step.stride * step.repeats;
    if (reach_ > 0) steps_.push_back(step);
  }
  run_ = Range::of(first, length);
}

bool Footprint::overlaps(const Footprint& other) const {
  if (!span().overlaps(other.span())) return false;
  if (!has_gaps() && !other.has_gaps()) return true;
  // Counted back from its last run, the other's steps close the distance just as this one's do.
  c10::SmallVector<Step, 4> steps(steps_.begin(), steps_.end());
  for (const Step& step : other.steps_) {
    const auto same = std::ranges::find(steps, step.stride, &Step::stride);
    if (same == steps.end()) {
      steps.push_back(step);
    } else {
      same->repeats += step.repeats;
    }
  }
  std::ranges::sort(steps, std::greater(), &Step::stride);
  const int64_t low = other.run_.start + other.reach_ - run_.end + 1;
  const int64_t high = other.run_.end + other.reach_ - run_.start - 1;
  return can_reach(steps, reach_ + other.reach_, low, high);
}

bool Footprint::covers(const Footprint& other) const {
  if (!has_gaps()) return run_.contains(other.span());
  return steps_ == other.steps_ && run_.contains(other.run_);
}

bool Footprint::try_extend(const Footprint& other) {
  if (run_.start > other.run_.end || other.run_.start > run_.end || steps_ != other.steps_) {
    return false;
  }
  run_ = {std::min(run_.start, other.run_.start), std::max(run_.end, other.run_.end)};
  return true;
}

}  // namespace openreg
