#include "recipe.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <tare/losses.hpp>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace tare::command {
namespace {

// Three epochs of a user's few examples would be a handful of steps.
Index epochs_for(Index steps, const Dataset& data, Index batch_size, Index most) {
  return std::clamp<Index>(steps / data.batches(batch_size).size(), 3, most);
}

// Standardised inputs need no norm, and batch norm's statistics are noisy on few rows. The decay
// falls with the number of rows, as a prior's weight does.
void take_table_recipe(Train& flags, const Dataset& data) {
  constexpr double usual_rate = 0.01;
  FitOptions& fit = flags.fit;
  const auto is_open = [&](const char* name) { return !flags.saved.contains(name); };
  if (is_open("--norm")) flags.norm = "none";
  if (is_open("--lr")) fit.learning_rate = usual_rate;
  if (is_open("--batch-size") && data.size() < 10'000) fit.batch_size = 32;
  if (is_open("--epochs")) flags.epochs = epochs_for(1200, data, fit.batch_size, 300);
  // AdamW multiplies the decay by the rate, so a higher --lr would otherwise erase the weights.
  const double decay = std::clamp(200 / static_cast<double>(data.size()), 0.01, 2.0) *
                       std::min(1.0, usual_rate / fit.learning_rate);
  // In few digits, which the saved flag gives back exactly.
  if (is_open("--weight-decay")) fit.weight_decay = std::round(decay * 1000) / 1000;
}

// Each class then weighs the same in all, as in scikit-learn.
std::vector<double> balanced_weights(const Dataset& data) {
  std::vector<double> weights(data.classes());
  double labels = 0;
  for (const Batch& batch : data.batches(16)) {
    for (const Index label : batch.labels.span<Index>()) {
      if (label == ignored_label) continue;
      ++weights[label];
      ++labels;
    }
  }
  for (double& weight : weights)
    weight = labels / static_cast<double>(data.classes()) / std::max(weight, 1.0);
  return weights;
}

std::vector<double> named_weights(const std::vector<std::string>& words,
                                  std::vector<std::string> classes) {
  std::vector<double> weights(classes.size(), 1);
  for (const std::string& word : words) {
    const std::size_t equals = word.rfind('=');
    const double weight =
        equals == std::string::npos ? 0 : parse_number(word.substr(equals + 1)).value_or(0);
    if (!(weight >= 1e-9 && weight <= 1e9))
      fail(
          "--class-weight: '{}' is neither balanced alone, nor LABEL=WEIGHT with a weight from "
          "1e-9 to 1e9",
          word);
    const auto found = std::find(classes.begin(), classes.end(), word.substr(0, equals));
    if (found == classes.end()) {
      if (classes.size() > 12) classes = {classes[0], classes[1], "...", classes.back()};
      fail("--class-weight: there is no class '{}' among {}", word.substr(0, equals),
           fmt::join(classes, ", "));
    }
    weights[found - classes.begin()] = weight;
  }
  return weights;
}

}  // namespace

void settle_recipe(Train& flags, const PreparedData& data) {
  FitOptions& fit = flags.fit;
  if (!flags.resumes && flags.model == "mlp" && data.preparation.is_tabular())
    take_table_recipe(flags, data.split.train);
  fit.epochs = flags.epochs.value_or(
      is_plain(data.preparation) ? 3 : epochs_for(600, data.split.train, fit.batch_size, 100));

  const auto save = [&](const char* name, const auto& value) {
    flags.saved.try_emplace(name, std::vector{fmt::format("{}", value)});
  };
  save("--epochs", fit.epochs);
  save("--batch-size", fit.batch_size);
  save("--lr", fit.learning_rate);
  save("--weight-decay", fit.weight_decay);
  if (!flags.is_onnx()) save("--norm", flags.norm);
  if (flags.model != "mlp") return;
  save("--width", flags.width);
  save("--depth", flags.depth);
}

void weigh_classes(const std::vector<std::string>& words, const PreparedData& data,
                   FitOptions& options) {
  if (words.empty()) return;
  if (data.preparation.is_regression())
    fail("--class-weight: the label is an amount; --task classify takes it as a class");
  const std::vector<double> weights = words.size() == 1 && lowered(words[0]) == "balanced"
                                          ? balanced_weights(data.split.train)
                                          : named_weights(words, data.preparation.classes());
  options.loss = [weight = tensor(weights)](const Tensor& logits, const Tensor& labels) {
    return cross_entropy(logits, labels, {.weight = weight});
  };
  options.loss_weight = [weights](const Tensor& labels) {
    double total = 0;
    for (const Index label : labels.to_vector<Index>())
      total += label != ignored_label ? weights[label] : 0;
    return total;
  };
}

}  // namespace tare::command
