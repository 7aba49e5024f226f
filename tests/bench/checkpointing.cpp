// Usage: checkpointing [STEPS [plain|recomputed]]
// Differentiates a simulation of three driven pendulums, 20 ops a step, and prints the time and the
// peak resident memory. Given no way, it runs each in a process of its own. It fails if the
// recomputed one takes 100 MB.
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <tare/tare.hpp>

#include "peak_memory.hpp"

using namespace tare;

namespace {

// The derivative of the last angles' squares with respect to the damping.
double simulate(Index steps, bool is_recomputed) {
  constexpr double tick = 1e-4;
  const Parameter damping{scalar(0.2)};
  const Parameter stiffness{tensor({1.0, 2.0, 3.0})};
  const auto step = [&](const Tensors& state, Index i) {
    const Tensor& angle = state[0];
    const Tensor& spin = state[1];
    const Tensor drive = 0.3 * cos(angle - tick * static_cast<double>(i));
    const Tensor drag = damping * spin * (1 + 0.1 * square(spin));
    const Tensor coupling = 0.5 * tanh(mean(angle) - angle);
    const Tensor next = spin + tick * (drive + coupling - drag - stiffness * sin(angle));
    return Tensors{angle + tick * next, next};
  };

  Tape tape;
  Tensors state{tensor({1.0, 0.5, -0.5}), zeros({3}, DType::f64)};
  if (is_recomputed) {
    state = recompute_steps(step, state, steps);
  } else {
    for (Index i = 0; i < steps; ++i) state = step(state, i);
  }
  return tape.gradient(sum(square(state[0])), {damping, stiffness})[0].item();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string steps = argc > 1 ? argv[1] : "100000";
  if (argc < 3) {
    const auto run = [&](const char* way) {
      return std::system(
          (std::string{argv[0]} + ' ' + std::to_string(std::stoll(steps)) + way).c_str());
    };
    return run(" plain") == 0 && run(" recomputed") == 0 ? 0 : 1;
  }
  const bool is_recomputed = std::string{argv[2]} == "recomputed";
  const auto start = std::chrono::steady_clock::now();
  const double gradient = simulate(std::stoll(steps), is_recomputed);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cout.precision(4);
  std::cout << argv[2] << ": " << taken.count() << " s, peak " << peak_megabytes() << " MB";
  std::cout.precision(12);
  std::cout << ", gradient " << gradient << '\n';
  return is_recomputed && peak_megabytes() >= 100 ? 1 : 0;
}
