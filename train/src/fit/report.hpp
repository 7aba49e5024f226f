#pragma once

#include "judging.hpp"
#include "progress.hpp"

namespace tare {

struct ReportContents {
  const FitOptions& options;
  const FitResult& result;
  const RunProgress& progress;
  const Dataset& data;  ///< What the final weights were judged on.
  const char* split;    ///< Its name, such as "test".
  const Judgement& judgement;
  const CalledModel& model;  ///< In eval mode.
};

/// One self-contained HTML page, with no script.
std::string report_of(const ReportContents& contents);

}  // namespace tare
