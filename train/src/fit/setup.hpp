// What `fit` finds out before its first step.
#pragma once

#include <tare/fit.hpp>

#include "called_model.hpp"

namespace tare {

/// Throws if there are no examples, or an option is out of range.
void check_fit(const Dataset& data, const FitOptions& options);

/// Whether a batch norm would get one value for each channel from one example.
bool needs_two_rows(CalledModel& model, const Dataset& data, const FitOptions& options);

/// The optimizer's parameters that are not the model's, such as a temperature in the loss.
Parameters parameters_beside(const Module& model, const Optimizer* optimizer);

}  // namespace tare
