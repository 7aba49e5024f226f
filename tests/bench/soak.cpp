// Usage: soak [STEPS]
// Trains at a random batch size in each step, through every kind of convolution, and prints the
// peak resident memory. It fails if that still grows after the first fifth, when the caches are
// full.
#include <algorithm>
#include <iostream>
#include <tare/tare.hpp>

#include "peak_memory.hpp"

using namespace tare;

int main(int argc, char** argv) {
  const Index steps = argc > 1 ? std::max<Index>(std::stoll(argv[1]), 10) : 100000;
  const Sequential model{Conv2d{1, 32, 3, {.padding = 1}},
                         BatchNorm{32, {.activation = Activation::relu()}},
                         MaxPool2d{2},
                         Conv2d{32, 32, 3, {.padding = 1}},
                         GroupNorm{4, 32},
                         Conv2d{32, 16, 2},
                         LocalResponseNorm{3},
                         Flatten{},
                         Dropout{},
                         LayerNorm{16},
                         Linear{16, 4}};
  AdamW optimizer{model.parameters()};

  double settled = 0;
  for (Index step = 1; step <= steps; ++step) {
    // More sizes than any cache of plans can hold.
    const auto rows = static_cast<Index>(randint(2, 400, {}).item());
    Tape tape;
    const Tensor loss = cross_entropy(model(randn({rows, 1, 4, 4})), randint(0, 4, {rows}));
    optimizer.step(tape.gradient(loss, model.parameters()));
    if (step * 10 % steps >= 10) continue;
    std::cout << "step " << step << ": peak " << peak_megabytes() << " MB" << std::endl;
    if (step * 5 <= steps) settled = peak_megabytes();
  }
  const bool is_flat = peak_megabytes() <= 1.05 * settled;
  std::cout << (is_flat ? "flat" : "grown by over 5%") << " since the first fifth\n";
  return is_flat ? 0 : 1;
}
