#include "assessment.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lib/text.hpp"
#include "train/digits.hpp"

namespace tare {
namespace {

constexpr std::size_t most_classes_in_line = 100;

double fraction(Index part, Index whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : NAN;
}

// The chance that an example of class 1 gets higher odds than one of class 0; a tie counts half.
double area_under_roc(const std::vector<Answer>& answers) {
  std::vector<double> odds[2];
  for (const Answer& answer : answers) odds[answer.truth == 1 ? 1 : 0].push_back(answer.log_odds);
  std::sort(odds[0].begin(), odds[0].end());
  Index halves = 0;
  for (const double value : odds[1]) {
    const auto [below, not_above] = std::equal_range(odds[0].begin(), odds[0].end(), value);
    halves += (below - odds[0].begin()) + (not_above - odds[0].begin());
  }
  return fraction(halves, 2 * std::ssize(odds[0]) * std::ssize(odds[1]));
}

}  // namespace

std::optional<Assessment> assess(const Judgement& judgement, const DataLegend& legend,
                                 const std::string& split) {
  if (judgement.answers.empty()) return std::nullopt;
  if (judgement.classes == 0) {
    const double rmse = judgement.scores.rmse;
    return Assessment{split, rmse, judgement.rmse_of_mean, rmse < judgement.rmse_of_mean};
  }

  std::vector<Index> examples(judgement.classes);
  std::vector<Index> answered(judgement.classes);
  std::vector<Index> right(judgement.classes);
  for (const Answer& answer : judgement.answers) {
    ++examples.at(static_cast<std::size_t>(answer.truth));
    ++answered.at(static_cast<std::size_t>(answer.given));
    if (answer.given == answer.truth) ++right[static_cast<std::size_t>(answer.truth)];
  }
  Assessment found{split, judgement.scores.accuracy};
  for (std::size_t i = 0; i < examples.size(); ++i) {
    found.classes.push_back(
        {i < legend.class_names.size() ? legend.class_names[i] : std::to_string(i), examples[i],
         fraction(right[i], answered[i]), fraction(right[i], examples[i])});
  }
  const ClassScores& commonest =
      found.classes[std::max_element(examples.begin(), examples.end()) - examples.begin()];
  found.commonest_class = commonest.name;
  found.baseline = fraction(commonest.examples, std::ssize(judgement.answers));
  found.beats_baseline = found.score > found.baseline;
  if (judgement.classes == 2) found.auc = area_under_roc(judgement.answers);
  return found;
}

std::string summary_of(const Assessment& found) {
  const std::string_view verdict = found.beats_baseline ? "beats" : "does not beat";
  if (found.classes.empty()) {
    return fmt::format("{} rmse {} {} the baseline of {} (always the mean)", found.split,
                       with_digits(found.score, 4), verdict, with_digits(found.baseline, 4));
  }
  const auto text_of = [](double x) { return std::isnan(x) ? "-" : fmt::format("{:.2f}", x); };
  std::vector<std::string> classes;
  for (const ClassScores& one : found.classes) {
    const bool is_full = classes.size() == most_classes_in_line;
    classes.push_back(
        is_full ? "..."
                : fmt::format("'{}' {}/{}", one.name, text_of(one.precision), text_of(one.recall)));
    if (is_full) break;
  }
  return printable(fmt::format(
      "{} accuracy {:.2f}% {} the baseline of {:.2f}% (always '{}'); {}precision/recall: {}",
      found.split, 100 * found.score, verdict, 100 * found.baseline, found.commonest_class,
      std::isnan(found.auc) ? "" : fmt::format("AUC {:.3f}; ", found.auc),
      fmt::join(classes, ", ")));
}

}  // namespace tare
