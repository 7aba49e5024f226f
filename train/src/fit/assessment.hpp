// The baseline, precision, recall and AUC of a model's answers.
#pragma once

#include <tare/evaluate.hpp>

#include "judging.hpp"

namespace tare {

/// The judgement must hold all the answers, not one rank's. Nothing if it holds none.
std::optional<Assessment> assess(const Judgement& judgement, const std::string& split);

}  // namespace tare
