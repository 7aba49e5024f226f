#include "judging.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tare/losses.hpp>
#include <tare/reductions.hpp>
#include <tare/tape.hpp>

#include "layers/walk.hpp"
#include "lib/fail.hpp"
#include "lib/rewind.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

void add_classes(const Tensor& logits, const Tensor& labels, Index first_row,
                 std::vector<Answer>& answers) {
  const Index classes = logits.shape()[1];
  const std::vector<double> logs = log_softmax(logits.to(DType::f64)).to_vector<double>();
  const std::vector<Index> truths = labels.to_vector<Index>();
  for (Index i = 0; i < std::ssize(truths); ++i) {
    if (truths[i] < 0 || truths[i] >= classes) continue;  // one that the loss ignores
    const auto row = logs.begin() + i * classes;
    const auto best = std::max_element(row, row + classes);
    answers.push_back({first_row + i, static_cast<double>(truths[i]),
                       static_cast<double>(best - row), -row[truths[i]], std::exp(*best),
                       row[1] - row[0]});
  }
}

// Welford's running mean, and the sum of squares about it.
struct TargetSpread {
  double count = 0;
  double mean = 0;
  double squares = 0;

  void add(double value) {
    const double distance = value - mean;
    mean += distance / ++count;
    squares += distance * (value - mean);
  }
};

// Returns the sum of the squared errors, per target.
double add_values(const Tensor& outputs, const Tensor& targets, const DataLegend& legend,
                  Index first_row, std::vector<Answer>& answers,
                  std::vector<TargetSpread>& spreads) {
  const std::vector<double> given = outputs.to_vector<double>();
  const std::vector<double> truths = targets.to_vector<double>();
  const Index width = targets.shape().elements(1);
  if (std::ssize(spreads) < width) spreads.resize(width);
  double squares = 0;
  for (Index i = 0; i < targets.size(); ++i) {
    const auto target = static_cast<std::size_t>(i % width);
    const double scale = target < legend.target_scales.size() ? legend.target_scales[target] : 1;
    const double offset = target < legend.target_offsets.size() ? legend.target_offsets[target] : 0;
    const Answer answer{first_row + i / width, offset + scale * truths[i],
                        offset + scale * given[i], std::abs(scale * (given[i] - truths[i])), 0};
    squares += answer.badness * answer.badness;
    spreads[target].add(scale * truths[i]);
    if (target == 0) answers.push_back(answer);
    if (answer.badness > answers.back().badness) answers.back() = answer;
  }
  return squares / static_cast<double>(width);
}

}  // namespace

Tensor loss_of(const FitOptions& options, const Tensor& outputs, const Tensor& targets) {
  if (options.loss) return options.loss(outputs, targets);
  if (!is_floating(targets.dtype())) return cross_entropy(outputs, targets);
  const bool is_column = targets.rank() == 1 && outputs.shape() == Shape{targets.size(), 1};
  return mse_loss(outputs, targets.reshape(is_column ? outputs.shape() : targets.shape())
                               .to(work_dtype(outputs.dtype())));
}

double loss_weight(const FitOptions& options, const Batch& batch) {
  if (options.loss_weight) {
    const double weight = options.loss_weight(batch.labels);
    require_from_zero("fit", "what loss_weight gives", weight);
    return weight;
  }
  if (options.loss || is_floating(batch.labels.dtype()))
    return static_cast<double>(batch.inputs.shape()[0]);
  const std::vector<Index> labels = batch.labels.to_vector<Index>();
  return static_cast<double>(std::ssize(labels) - std::count(labels.begin(), labels.end(),
                                                             CrossEntropyOptions{}.ignore_index));
}

Judgement judge(Layer& model, const Dataset& data, const FitOptions& options, Ranks& ranks) {
  const NoRecord pause;
  const EvalMode mode{model};
  const Rewind rewind;
  const DataLegend legend = data.legend();
  Judgement judgement;
  std::vector<Answer>& answers = judgement.answers;
  std::vector<TargetSpread> spreads;
  std::array<double, 6> sums{};
  auto& [loss, weights, squares, batches_of_values, right, answered] = sums;

  // A batch is no larger than a rank's share in training, for which it has the memory.
  const Index batch_size = divide_up(options.batch_size, ranks.count);
  const Batches batches =
      data.batches(batch_size, {.layout = options.layout, .dtype = options.dtype});
  for (Index i = ranks.rank; i < batches.size(); i += ranks.count) {
    const auto [inputs, targets] = batches[i];
    const Tensor outputs = model(inputs);
    const double weight = loss_weight(options, {inputs, targets});
    if (weight > 0) loss += weight * loss_of(options, outputs, targets).item();
    weights += weight;
    if (!is_floating(targets.dtype()) && targets.rank() == 1 && outputs.rank() == 2 &&
        outputs.shape()[1] > 1) {
      add_classes(outputs, targets, i * batch_size, answers);
      judgement.classes = outputs.shape()[1];
    } else if (is_floating(targets.dtype()) && outputs.size() == targets.size()) {
      squares += add_values(outputs, targets, legend, i * batch_size, answers, spreads);
      ++batches_of_values;
    }
  }
  for (const Answer& answer : answers) right += answer.given == answer.truth ? 1 : 0;
  answered = static_cast<double>(answers.size());
  ranks.sum("the sum of scores", sums);

  if (weights == 0)
    fail("fit: none of the {} examples to judge on counts in the loss", data.size());
  judgement.scores.loss = loss / weights;
  if (batches_of_values > 0) {
    judgement.scores.rmse = std::sqrt(squares / static_cast<double>(data.size()));
    double variances = 0;
    for (const TargetSpread& spread : spreads) variances += spread.squares / spread.count;
    judgement.rmse_of_mean = std::sqrt(variances / static_cast<double>(spreads.size()));
  } else if (answered > 0) {
    judgement.scores.accuracy = right / answered;
  }
  return judgement;
}

}  // namespace tare
