#pragma once

#include <tare/array.hpp>
#include <vector>

#include "kernels/statistics.hpp"

namespace tare {

/// The mean and variance of each channel over many batches, merged without cancellation.
struct PooledStatistics {
  /// A batch with `count` values for each channel, and its f64 mean and biased variance.
  void add(Index count, const Array& batch_mean, const Array& batch_variance) {
    mean.resize(static_cast<std::size_t>(batch_mean.size()));
    variance.resize(mean.size());
    values += count;
    ++batches;
    kernels::pool_moments(batch_mean.span<double>().data(), batch_variance.span<double>().data(),
                          static_cast<double>(count) / static_cast<double>(values), mean,
                          variance.data());
  }

  Index values = 0;
  Index batches = 0;
  std::vector<double> mean;
  std::vector<double> variance;
};

}  // namespace tare
