#include "confusions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tare {

double ClassScores::dice() const {
  if (std::isnan(precision) && std::isnan(recall)) return NAN;
  return precision > 0 ? 2 * precision * recall / (precision + recall) : 0;
}

double ClassScores::iou() const { return dice() / (2 - dice()); }

Index Confusions::count(Index truth, Index given) const {
  if (truth == given) return right[static_cast<std::size_t>(truth)];
  const auto found = wrong.find({truth, given});
  return found != wrong.end() ? found->second : 0;
}

std::pair<std::vector<ClassScores>, double> Confusions::scores(const DataLegend& legend,
                                                               Ranks& ranks) const {
  // A rank that got no batch has seen no classes.
  std::vector<double> sizes(static_cast<std::size_t>(ranks.count));
  sizes[ranks.rank] = static_cast<double>(right.size());
  ranks.sum("the count of classes", sizes);
  const auto size = static_cast<std::size_t>(std::ranges::max(sizes));

  std::vector<double> counts(3 * size);
  const std::span hits = std::span{counts}.first(size);
  const std::span missed = std::span{counts}.subspan(size, size);
  const std::span invented = std::span{counts}.last(size);
  std::ranges::copy(right, hits.begin());
  for (const auto& [pair, times] : wrong) {
    missed[pair.first] += static_cast<double>(times);
    if (pair.second != no_class) invented[pair.second] += static_cast<double>(times);
  }
  ranks.sum("the sum of the classes' counts", counts);

  const double all_hits = std::reduce(hits.begin(), hits.end());
  const double labels = all_hits + std::reduce(missed.begin(), missed.end());
  if (labels == 0) return {{}, NAN};
  const auto fraction = [](double part, double rest) {
    return part + rest > 0 ? part / (part + rest) : NAN;
  };
  std::vector<ClassScores> classes;
  for (std::size_t i = 0; i < size; ++i) {
    classes.push_back({i < legend.class_names.size() ? legend.class_names[i] : std::to_string(i),
                       static_cast<Index>(hits[i] + missed[i]), fraction(hits[i], invented[i]),
                       fraction(hits[i], missed[i])});
  }
  return {classes, all_hits / labels};
}

double mean_over(const std::vector<ClassScores>& classes, double (ClassScores::*score)() const) {
  double total = 0;
  double count = 0;
  for (const ClassScores& one : classes) {
    if (std::isnan((one.*score)())) continue;
    total += (one.*score)();
    ++count;
  }
  return total / count;
}

}  // namespace tare
