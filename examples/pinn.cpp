// A physics-informed network under L-BFGS. It learns u(x, t) from the heat equation alone:
// u_t = 0.1 u_xx on the unit square, with u(x, 0) = sin(pi x) and u = 0 at both ends.
// Usage: pinn [ITERATIONS]
#include <iostream>
#include <numbers>
#include <tare/tare.hpp>

#include "arguments.hpp"

namespace {

using namespace tare;
using std::numbers::pi;

constexpr double diffusivity = 0.1;

// Points are rows of (x, t).
Tensor x_of(const Tensor& points) { return slice(points, 1, 0, 1); }
Tensor t_of(const Tensor& points) { return slice(points, 1, 1, 2); }

Tensor exact(const Tensor& points) {
  return sin(pi * x_of(points)) * exp(-diffusivity * pi * pi * t_of(points));
}

// Each u depends on its own point alone, so the gradient of their sum holds every derivative.
Tensor residual(const Layer& u, const Tensor& points) {
  Tape second;
  const Tensor outer = second.watch(points);
  Tape first;
  const Tensor inner = first.watch(outer);
  const Tensor slopes = first.gradient(sum(u(inner)), inner);
  const Tensor u_xx = x_of(second.gradient(sum(x_of(slopes)), outer));
  return t_of(slopes) - diffusivity * u_xx;
}

}  // namespace

int main(int argc, char** argv) try {
  const Index iterations = argc > 1 ? whole_number("ITERATIONS", argv[1]) : 2000;
  manual_seed(1);
  Sequential u{Linear{2, 20}, Tanh{}, Linear{20, 20}, Tanh{}, Linear{20, 1}};
  u.to(DType::f64);

  const Tensor inside = rand({400, 2}, DType::f64);
  const Tensor along = rand({50, 1}, DType::f64);
  const Tensor start = concat({along, 0 * along}, 1);
  const Tensor ends = concat({concat({0 * along, along}, 1), concat({0 * along + 1, along}, 1)});
  const auto loss = [&] {
    return mean(square(residual(u, inside))) + mean(square(u(start) - sin(pi * along))) +
           mean(square(u(ends)));
  };

  LBFGS optimizer{u.parameters(), {.max_iter = 100, .tolerance_change = 1e-14}};
  for (Index done = 0; done < iterations;) {
    const LBFGSResult result = optimizer.step(loss);
    done += result.iterations;
    std::cout << "iteration " << done << ": loss " << result.loss << '\n';
    if (result.converged()) break;
  }

  const Tensor points = rand({2000, 2}, DType::f64);
  const double error = max(abs(u(points) - exact(points))).item();
  std::cout << "largest error against the exact solution: " << error << '\n';
  return error < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "pinn: " << error.what() << '\n';
  return 1;
}
