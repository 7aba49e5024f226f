// Every mean and variance norm as one problem, and how that problem is cut up.
#pragma once

#include <tare/kernels.hpp>

#include "kernels/pooled.hpp"

namespace tare::kernels {

/// Where a norm's mean and rstd come from.
enum class Statistics { measured, running, none };

/// Whole sets, few enough that they stay in cache from one pass to the next.
struct Tile {
  Index sample;
  Index samples;
  Index channel;
  Index channels;
};

/// x as samples × channels × positions. Layer and RMS norm's rows are the channels of one sample.
struct NormPlan {
  Status status = Status::ok;

  Index samples = 1;
  Index channels = 1;
  Index positions = 1;
  bool columns = false;  ///< The channels come last in memory.

  Statistics statistics = Statistics::measured;
  Index group = 1;              ///< Neighbouring channels in one set.
  bool across_samples = false;  ///< A set takes in every sample.
  bool centred = true;
  bool by_position = false;  ///< Of gamma and beta.
  bool per_sample = false;

  bool is_roomy = false;  ///< It spends more scratch to gain speed.
  Index tile_channels = 1;
  Index fold = 1;  ///< Rows of few columns that the loops see as one, to fill their vectors.
  int threads = 1;
  bool share_tiles = false;  ///< Too few tiles to deal out, so all threads work on each.

  const Pooling* pooling;  ///< Null unless y is pooled.
  Index band = 0;          ///< Positions that are pooled apart from the others.
  Index piece = 0;         ///< The most positions that are pooled at once: whole bands.

  /// If x `is_share` of a batch, it may have one value for each channel.
  NormPlan(const Norm& norm, int most_threads, bool is_share = false,
           const Pooling* pool = nullptr);

  NormPlan roomy() const;

  Index set_size() const { return (across_samples ? samples : 1) * group * positions; }
  Index sets() const { return (across_samples ? 1 : samples) * (channels / group); }
  Index first_set(const Tile& tile) const {
    return tile.sample * (channels / group) + tile.channel / group;
  }

  /// The length of a gamma that is the same for every sample, and of the longest one allowed.
  Index parameters() const { return by_position ? positions : channels; }
  Index most_parameters() const { return parameters() * (per_sample ? samples : 1); }

  /// What pooling leaves of that many elements, which are whole bands.
  Index pooled(Index elements) const;

  Index tiles() const;
  Tile tile(Index number) const;

  Status check(const Norm& norm, const NormForward& buffers) const;
  Status check(const Norm& norm, const NormBackward& buffers) const;
};

}  // namespace tare::kernels
