#pragma once

#include "judging.hpp"
#include "progress.hpp"

namespace tare {

struct ReportContents {
  const std::string& title;
  const FitResult& result;
  const RunProgress& progress;
  const Dataset& data;  ///< What the final weights were judged on.
  const char* split;    ///< Its name, such as "test".
  const Judgement& judgement;
};

/// One self-contained HTML page, with no script.
std::string report_of(const ReportContents& contents);

}  // namespace tare
