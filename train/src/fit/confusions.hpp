// How often each class is taken for each other, and the scores that follow.
#pragma once

#include <map>
#include <tare/evaluate.hpp>

#include "train/ranks.hpp"

namespace tare {

struct Confusions {
  /// In place of an answer, for outputs that are NaN.
  static constexpr Index no_class = -1;

  std::vector<Index> right;                        ///< By class.
  std::map<std::pair<Index, Index>, Index> wrong;  ///< By the truth, and then the answer.

  void add(Index truth, Index given) {
    truth == given ? ++right[static_cast<std::size_t>(truth)] : ++wrong[{truth, given}];
  }

  Index count(Index truth, Index given) const;

  /// Each class's scores, and the accuracy, over the counts of all ranks. With none, there are no
  /// classes.
  std::pair<std::vector<ClassScores>, double> scores(const DataLegend& legend, Ranks& ranks) const;
};

/// The mean of `ClassScores::iou` or `dice`, over the classes that have one.
double mean_over(const std::vector<ClassScores>& classes, double (ClassScores::*score)() const);

}  // namespace tare
