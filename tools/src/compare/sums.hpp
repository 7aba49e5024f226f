// Sums over the sets of a tensor, as a kernel that works in blocks may get them wrong.
#pragma once

#include "mistakes.hpp"

namespace tare {

class BlockedSums {
 public:
  /// Over `axes` of f64 tensors of that shape, where `valid` holds if it is defined.
  BlockedSums(const Shape& shape, const Axes& axes, const Tensor& valid, const Mistake& mistake);

  /// The reduced axes stay. `at_zero` is the term of a lane that was loaded as 0.
  Tensor total(const Tensor& terms, const Tensor& at_zero = {}) const;
  Tensor mean(const Tensor& terms, const Tensor& at_zero = {}) const {
    return total(terms, at_zero) / divisor_;
  }
  Tensor greatest(const Tensor& terms) const;
  const Tensor& divisor() const { return divisor_; }

  /// Infinite where the mistake makes it overflow.
  Tensor stored(const Tensor& value) const;
  bool overflows() const;

 private:
  Axes axes_;
  Mistake mistake_;
  Tensor is_summed_;  // undefined if all are
  Tensor zeros_;      // how many are summed besides, if any
  Tensor divisor_;
};

/// What is left of `count` after whole blocks of 2, 4, 8 and so on, and after a loop one short.
std::vector<Index> tails_after_blocks(Index count);

/// The sums of an op, as far as they decide which mistakes are possible.
struct SumKind {
  Index size;  ///< Of a set.
  Index run;   ///< A set is made of runs of this length, such as the channels of a group.
  bool divides;
  Terms terms;
  DType dtype;
};

std::vector<Hypothesis> sum_hypotheses(const SumKind& kind);

}  // namespace tare
