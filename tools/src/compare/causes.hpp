// The usual reasons why a kernel disagrees. A cause is named only if the outputs pass under it.
#pragma once

#include "judge.hpp"

namespace tare {

struct Cause {
  std::string text;
  Changes changes{};
  double misfit = 0;  ///< What is left of the errors, to choose between two that fit.
};

/// Large when the outputs are far off, and near 0 when they agree.
double misfit_of(const Judged& judged);

/// Such as " --set eps=0.001".
std::string as_flags(const Changes& changes);

/// Other values of up to three attributes.
std::optional<Cause> other_attributes(const Submission& given, const Expected& expected);

/// The same data, or the outputs alone, laid out the other way than their shapes say.
std::optional<Cause> other_memory_order(const Submission& given);

/// One of the op's usual mistakes, or one in each pass. If it explains the forward pass alone, the
/// misfit is infinite.
std::optional<Cause> other_formula(const Submission& given, const Expected& expected);

/// The same, with one of the customary values of eps as well.
std::optional<Cause> other_formula_and_eps(const Submission& given, const Expected& right,
                                           const Judged& judged);

/// The only wrong elements are NaN, in sets whose padding holds NaN.
std::optional<Cause> nan_from_padding(const Submission& given, const Expected& expected,
                                      const Judged& judged);

/// The only wrong elements are in the padding, or in a tail.
std::optional<Cause> misplaced_writes(const Submission& given, const Expected& expected,
                                      const Judged& judged);

/// Each output that is wrong is a multiple of the right one.
std::optional<Cause> constant_factor(const Submission& given, const Expected& expected,
                                     const Judged& judged);

/// 16-bit rounding where the dtypes promise more, or truncation in place of rounding.
std::optional<Cause> sixteen_bit_arithmetic(const Submission& given, const Expected& expected,
                                            const Judged& judged);

/// Sums that lose too many digits.
std::optional<Cause> lost_precision(const Submission& given, const Expected& expected,
                                    const Judged& judged);

}  // namespace tare
