// A schedule is a function from the number of updates so far to a learning rate:
//   optimizer.set_learning_rate(schedule(step));
#pragma once

#include <functional>
#include <tare/shape.hpp>

namespace tare {

/// Any schedule.
using Schedule = std::function<double(Index step)>;

/// `rate`, times `factor` after every `period` steps. Each of these throws if a setting is out of
/// range.
Schedule step_decay(double rate, Index period, double factor = 0.1);

/// Half a cosine from `rate` down to `last` at `steps`, where it stays.
Schedule cosine_decay(double rate, Index steps, double last = 0);

/// A straight line up to where `then` starts, over `steps` updates; `then` counts from there.
Schedule warm_up(Index steps, Schedule then);

/// The shape of a one-cycle schedule.
struct OneCycleOptions {
  double pct_start = 0.3;         ///< The share of the steps that rise.
  double div_factor = 25;         ///< The peak over the first rate.
  double final_div_factor = 1e4;  ///< The first rate over the last.
};

/// PyTorch's OneCycleLR: a cosine up to `peak`, and a longer one down. It leaves momentum alone.
Schedule one_cycle(double peak, Index steps, const OneCycleOptions& options = {});

}  // namespace tare
