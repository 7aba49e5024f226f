// What a function reads from outside itself, for `recompute`.
#pragma once

#include <map>
#include <memory>
#include <unordered_set>
#include <vector>

#include "autograd/observer.hpp"
#include "gaps.hpp"

namespace tare {

/// A buffer, and what it held before it was first refilled.
struct EarlierValue {
  Parameter buffer;
  Array value;
};

/// While it lives, notes the older tensors and parameters that this thread's ops read, unless a
/// newer `NoRecord` hides them.
class Captures : ThreadObserver {
 public:
  /// Whatever is computed from them gets the lineage `mark`, if there is one.
  explicit Captures(std::shared_ptr<const Lineage> mark = {});

  /// Whether x is such a tensor or parameter.
  bool is_outside(const Tensor& x) const;

  /// Returns whether x may depend on one.
  bool note(const Tensor& x);

  std::map<Id, Tensor> tensors;
  std::map<Id, EarlierValue> refilled;
  std::vector<Gap> gaps;    ///< Behind the constants that were read.
  bool has_passes = false;  ///< Whether a tape has taken a gradient.

 private:
  void after_record(const Op& op, const Attributes& attributes, Operation* recorded) override;
  void before_refill(const Parameter& buffer) override;
  void before_pass(const Tensor& y, const Tensor& dy) override;

  Id began_ = Identity::fresh();
  Id paused_before_;
  std::shared_ptr<const Lineage> mark_;
  std::unordered_set<std::shared_ptr<const Lineage>> seen_;
};

}  // namespace tare
