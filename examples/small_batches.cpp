// Batch norm against group norm as the batch shrinks from 32 to 2: Wu and He 2018, figure 1.
// Usage: small_batches [IMAGES] [EPOCHS] [SEEDS] [PLOT.svg]
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <string>
#include <tare/tare.hpp>
#include <utility>
#include <vector>

#include "arguments.hpp"

namespace {

using namespace tare;

constexpr Layout layout = Layout::nhwc;

Sequential network(const Dataset& data, bool by_batch) {
  Sequential model;
  Index in = data.batches(1)[0].inputs.shape()[1];
  for (const auto& [out, stride] : {std::pair{16, 2}, {32, 2}, {32, 1}, {64, 2}}) {
    model.add(
        Conv2d{in, out, 3, {.layout = layout, .stride = stride, .padding = 1, .bias = false}});
    if (by_batch) {
      model.add(BatchNorm{out, {.layout = layout, .activation = Activation::relu()}});
    } else {
      model.add(GroupNorm{8, out, {.layout = layout, .activation = Activation::relu()}});
    }
    in = out;
  }
  model.add(GlobalAvgPool{{.layout = layout}}).add(Linear{in, data.classes()});
  return model;
}

Sequential trained(const Dataset& data, bool by_batch, Index batch, Index epochs, Index seed) {
  manual_seed(seed);
  Sequential model = network(data, by_batch);
  SGD optimizer{model.parameters(), {.momentum = 0.9, .weight_decay = 1e-4}};
  const double rate = 0.1 * batch / 32;  // the paper's rule
  fit(model, data,
      {.epochs = epochs,
       .batch_size = batch,
       .optimizer = &optimizer,
       .schedule = cosine_decay(rate, epochs * data.batches(batch).size()),
       .layout = layout});
  return model;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string source = argc > 1 ? argv[1] : "fashion-mnist";
  const Index epochs = argc > 2 ? whole_number("EPOCHS", argv[2]) : 1;
  const Index seeds = argc > 3 ? whole_number("SEEDS", argv[3]) : 3;
  const std::string picture = argc > 4 ? argv[4] : "small_batches.svg";
  const DataSplit data = load_dataset(source);
  const auto error_of = [&](Layer& model) {
    return 100 * (1 - evaluate(model, data.test.batches(250, {.layout = layout})).accuracy);
  };

  Plot plot{.title = "As the batch shrinks",
            .x_label = "images in a batch",
            .y_label = "test error, %",
            .series = {{"batch norm"}, {"batch norm, recomputed"}, {"group norm"}},
            .log_x = true};
  double worst = 0;
  for (const Index batch : {32, 16, 8, 4, 2}) {
    std::vector<std::vector<double>> errors(plot.series.size());
    for (Index seed = 1; seed <= seeds; ++seed) {
      Sequential model = trained(data.train, true, batch, epochs, seed);
      errors[0].push_back(error_of(model));
      // With exact running statistics, what harm is left was done to the weights.
      recompute_batch_norm(model, data.train.batches(250, {.shuffle = true, .layout = layout}));
      errors[1].push_back(error_of(model));
      model = trained(data.train, false, batch, epochs, seed);
      errors[2].push_back(error_of(model));
    }
    for (std::size_t i = 0; i < errors.size(); ++i) {
      Series& series = plot.series[i];
      series.x.push_back(batch);
      series.y.push_back(mean(tensor(errors[i])).item());
      std::printf("batch %2.0f  %-22s  %5.2f%%  (%.2f to %.2f)\n", series.x.back(),
                  series.name.c_str(), series.y.back(), std::ranges::min(errors[i]),
                  std::ranges::max(errors[i]));
    }
    std::fflush(stdout);
    worst = std::max({worst, plot.series[1].y.back(), plot.series[2].y.back()});
  }
  draw(plot, picture);
  std::printf("wrote %s\n", picture.c_str());

  // Which norm wins is for the data to say. Both must learn, at every size.
  const double guessing = 100 * (1 - 1.0 / data.train.classes());
  return worst < guessing / 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "small_batches: " << error.what() << '\n';
  return 2;
}
