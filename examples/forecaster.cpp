// An LSTM that forecasts noisy oscillations, from histories of unequal length.
// Usage: forecaster [STEPS]
#include <cmath>
#include <iostream>
#include <tare/tare.hpp>

#include "arguments.hpp"

namespace {

using namespace tare;

constexpr Index shortest = 16;
constexpr Index longest = 48;
constexpr Index horizon = 4;

struct Histories {
  Tensor past;     // [batch, longest, 1], with NaN after each history's end
  Tensor lengths;  // [batch]
  Tensor future;   // [batch, horizon]: the values that follow each history
};

// Each series has a frequency, a phase and a level of its own.
Histories draw(Index batch) {
  const Tensor frequency = 0.3 + 0.6 * rand({batch, 1});
  const Tensor phase = 6.283 * rand({batch, 1});
  const Tensor level = randn({batch, 1}) / 2;
  const auto series_at = [&](const Tensor& times) {
    return level + sin(frequency * times + phase);
  };

  const Tensor lengths = randint(shortest, longest + 1, {batch});
  const Tensor ends = unsqueeze(lengths, 1).to(DType::f32);
  const Tensor times = arange(longest, DType::f32);
  const Tensor observed = series_at(times) + 0.05 * randn({batch, longest});
  return {unsqueeze(where(times < ends, observed, NAN), 2), lengths,
          series_at(ends + arange(horizon, DType::f32))};
}

struct Forecaster : Module {
  // The final state is the one after each history's own last value.
  Tensor predict(const Histories& seen) const {
    return head(squeeze(memory(seen.past, {.lengths = seen.lengths}).state.h, 0));
  }

  void visit(Visitor& visitor) override {
    visitor("memory", memory);
    visitor("head", head);
  }

  LSTM memory{1, 48};
  Linear head{48, horizon};
};

}  // namespace

int main(int argc, char** argv) try {
  const Index steps = argc > 1 ? whole_number("STEPS", argv[1]) : 1000;
  manual_seed(1);
  const Forecaster model;
  Adam optimizer{model.parameters(), {.learning_rate = 0.01}};

  for (Index step = 0; step < steps; ++step) {
    const Histories batch = draw(64);
    Tape tape;
    const Tensor loss = mse_loss(model.predict(batch), batch.future);
    optimizer.step(tape.gradient(loss, model.parameters()));
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss.item() << '\n';
  }

  const Histories test = draw(1000);
  const Tensor last = gather(squeeze(test.past, 2), 1, unsqueeze(test.lengths - scalar(1), 1));
  const double naive = mean(square(last - test.future)).item();
  const double error = mse_loss(model.predict(test), test.future).item();
  std::cout << "mean squared error on new series: " << error
            << "; repeating the last value: " << naive << '\n';
  return error < naive / 10 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "forecaster: " << error.what() << '\n';
  return 1;
}
