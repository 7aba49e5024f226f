// The nodes for a norm with lengths, which none of ONNX's operators takes.
#pragma once

#include "translation.hpp"

namespace tare::onnx {

/// The padding of the step's x. Every value here is [N, C, positions], in the result's dtype.
class PaddedBatch {
 public:
  explicit PaddedBatch(Translation& t);

  /// With 0 in the padding, whatever it held.
  std::string cleared(const std::string& x) const;

  /// (x - mean) * rstd, by the statistics of each group of channels: in each sample, or over all.
  std::string standardized(const std::string& x, Index groups, bool pools_samples) const;

  /// The same by the running statistics.
  std::string standardized_as_tracked(const std::string& x) const;

 private:
  std::string number(double value) const;

  Translation& t_;
  Index channels_;
  Index positions_;
  DType work_;        ///< f32 or wider, for the statistics.
  std::string kept_;  ///< bool [N, 1, positions]
};

}  // namespace tare::onnx
