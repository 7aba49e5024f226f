#include <tare/arithmetic.hpp>
#include <tare/logic.hpp>
#include <tare/moving_average.hpp>

#include "lib/fail.hpp"
#include "lib/storage.hpp"

namespace tare {

MovingAverage::MovingAverage(const Parameters& parameters, double decay)
    : parameters_{parameters}, decay_{decay} {
  if (!(decay >= 0 && decay <= 1)) fail("MovingAverage: the decay {} is not from 0 to 1", decay);
  for (const auto& [name, parameter] : parameters) {
    const DType dtype = parameter.dtype();
    averages_.emplace_back(parameter.value().to(is_floating(dtype) ? work_dtype(dtype) : dtype));
  }
}

void MovingAverage::update() {
  for (std::size_t i = 0; i < averages_.size(); ++i) {
    Tensor& average = averages_[i];
    const Tensor now = parameters_[i].parameter.value().to(average.dtype());
    // An infinity that stays, as in a mask, would otherwise become NaN.
    average = is_floating(now.dtype())
                  ? where(now == average, now, average + (1 - decay_) * (now - average))
                  : now;
  }
}

void MovingAverage::copy_to(const Parameters& targets) const {
  if (targets.size() != averages_.size())
    fail("MovingAverage: it has {} parameters, but was given {}", averages_.size(), targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].name != parameters_[i].name ||
        targets[i].parameter.shape() != averages_[i].shape()) {
      fail("MovingAverage: it has '{}' {} where it was given '{}' {}", parameters_[i].name,
           averages_[i].shape(), targets[i].name, targets[i].parameter.shape());
    }
  }
  for (std::size_t i = 0; i < targets.size(); ++i)
    Parameter{targets[i].parameter}.assign(averages_[i]);
}

}  // namespace tare
