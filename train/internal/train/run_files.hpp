#pragma once

#include <filesystem>

namespace tare {

/// What the folder of a run may hold.
struct RunFiles {
  explicit RunFiles(const std::filesystem::path& folder)
      : model{folder / "model.safetensors"},
        checkpoint{folder / "checkpoint.safetensors"},
        metrics{folder / "metrics.jsonl"},
        report{folder / "report.html"},
        graph{folder / "initial.onnx"} {}

  std::filesystem::path model;
  std::filesystem::path checkpoint;
  std::filesystem::path metrics;
  std::filesystem::path report;
  std::filesystem::path graph;  ///< The ONNX model that `tare train` began from.
};

}  // namespace tare
