#pragma once

#include <filesystem>
#include <tare/fit.hpp>

#include "train/run_files.hpp"

namespace tare {

/// The folder of a run, held against other processes while this lives.
class RunFolder : public RunFiles {
 public:
  /// Throws if it cannot be written, is in use, or holds a run that was not to be resumed or
  /// replaced.
  explicit RunFolder(const FitOptions& options);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  bool resumes = false;

 private:
  std::shared_ptr<void> lock_;
};

}  // namespace tare
