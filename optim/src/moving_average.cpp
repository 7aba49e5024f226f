#include <tare/arithmetic.hpp>
#include <tare/moving_average.hpp>

#include "lib/fail.hpp"
#include "lib/storage.hpp"

namespace tare {

MovingAverage::MovingAverage(const Parameters& parameters, double decay)
    : parameters_{parameters}, decay_{decay} {
  if (!(decay >= 0 && decay <= 1)) fail("MovingAverage: the decay {} is not from 0 to 1", decay);
  for (const auto& [name, parameter] : parameters) {
    require_floating("MovingAverage", parameter.value(), name);
    averages_.emplace_back(parameter.value().to(work_dtype(parameter.dtype())));
  }
}

void MovingAverage::update() {
  for (std::size_t i = 0; i < averages_.size(); ++i) {
    Tensor& average = averages_[i];
    average += (1 - decay_) * (parameters_[i].parameter.value().to(average.dtype()) - average);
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
