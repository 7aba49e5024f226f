#pragma once

#include <tare/array.hpp>
#include <vector>

namespace tare {

/// The mean and variance of each channel over many batches, merged without cancellation.
struct PooledStatistics {
  /// A batch with `count` values for each channel, and its f64 mean and biased variance.
  void add(Index count, const Array& batch_mean, const Array& batch_variance) {
    mean.resize(static_cast<std::size_t>(batch_mean.size()));
    variance.resize(mean.size());
    values += count;
    ++batches;
    const double share = static_cast<double>(count) / static_cast<double>(values);
    for (std::size_t c = 0; c < mean.size(); ++c) {
      const double gap = batch_mean.span<double>()[c] - mean[c];
      mean[c] += share * gap;
      variance[c] = (1 - share) * (variance[c] + share * gap * gap) +
                    share * batch_variance.span<double>()[c];
    }
  }

  Index values = 0;
  Index batches = 0;
  std::vector<double> mean;
  std::vector<double> variance;
};

}  // namespace tare
