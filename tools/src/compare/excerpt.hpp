// A few sets of a large input, on which a wrong hypothesis is quick to rule out.
#pragma once

#include "judge.hpp"

namespace tare {

/// The inputs and the outputs of x's shape, cut to the set that holds the worst element. Sample 0
/// stays too if samples have their own parameters or lengths. Nothing if that is all of x.
std::optional<Submission> excerpt_of(const Submission& given, const Judged& judged);

}  // namespace tare
