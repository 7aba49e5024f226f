// One thread's part of a pass, a tile at a time: sums for each channel, a merge of those into
// coefficients, then a loop to apply.
#pragma once

#include <cmath>
#include <numeric>

#include "norm_sweep.hpp"

namespace tare::kernels {

inline double element(const Input& values, Index i) {
  return with_floating(values.dtype, [&]<class T>(T) {
    return static_cast<double>(static_cast<const T*>(values.data)[i]);
  });
}

/// `Given` is NormForward or NormBackward, and `whole` the block over all of them.
template <class W, class Given>
class TilePass {
 public:
  TilePass(const Sweeper<W>& call, const NormLoops<W>& loops, const MergeSteps<W>& merges,
           const Given& given, Block<W> whole, const Workspace<W>& space)
      : plan_{call.plan},
        given_{given},
        merges_{merges},
        loops_{loops},
        space_{space},
        sweep_{call, space},
        merge_{.group = plan_.group,
               .eps = plan_.norm.eps,
               .centred = plan_.centred,
               .has_short_sums = has_short_sums(whole.dtype),
               .first = space.sums[0],
               .second = space.sums[1],
               .centres = space.of_sets[0],
               .coefficients = space.coefficients} {
    whole.coefficients = space.coefficients;
    whole.first = space.sums[0];
    whole.second = space.sums[1];
    plan_steps(whole);
  }

  void run(const Tile& tile, const Stage* stage) {
    tile_ = tile;
    merge_.sets = tile.sets;
    const Index count = positions() * plan_.group;
    merge_.count = static_cast<double>(std::max<Index>(count, 1));
    is_empty_ = count == 0;
    read_parameters();
    if constexpr (is_backward) {
      stage == nullptr ? backward() : backward(*stage);
    } else {
      stage == nullptr ? forward() : forward(*stage);
    }
  }

  /// Moves the recent sums of dgamma and dbeta to their totals.
  void flush() {
    if (apply_.block.dgamma != nullptr) merges_.move_to_totals(space_.dgamma, plan_.positions);
    if (apply_.block.dbeta != nullptr) merges_.move_to_totals(space_.dbeta, plan_.positions);
    recent_rows_ = 0;
  }

 private:
  static constexpr bool is_backward = std::is_same_v<Given, NormBackward>;

  void plan_steps(const Block<W>& whole) {
    const Buffers& buffers = whole.buffers;
    sums_ = {loops_.moments, Uses::neither, whole};
    apply_ = {loops_.normalize, Uses::y, whole, buffers.result};
    if constexpr (is_backward) {
      const bool wants_parameters = given_.dgamma.size > 0 || given_.dbeta.size > 0;
      const bool wants_dx = buffers.result != nullptr;
      sums_ = {loops_.gradient_sums, Uses::dy, whole, buffers.d};
      apply_ = {loops_.input_gradient, Uses::dy, whole, buffers.result};
      has_sums_ = (wants_dx && plan_.statistics == Statistics::measured) || buffers.d != nullptr ||
                  (wants_parameters && !plan_.by_position);
      has_apply_ = wants_dx || (wants_parameters && plan_.by_position);
      if (given_.dgamma.size > 0 && plan_.by_position) apply_.block.dgamma = space_.dgamma.recent;
      if (given_.dbeta.size > 0 && plan_.by_position) apply_.block.dbeta = space_.dbeta.recent;
      if (has_sums_) reuse_d();
    }
    plan_prefetches(buffers);
  }

  // The last loop reads the d that the sums wrote, if that is exact. A smooth activation is slow to
  // repeat, so there d waits in dx.
  void reuse_d() {
    Buffers& sums = sums_.block.buffers;
    const Activation::Kind kind = sums_.block.activation.kind;
    if (plan_.norm.dtype != dtype_of<W> && kind >= Activation::Kind::leaky_relu) return;
    if (sums.d == nullptr && kind >= Activation::Kind::tanh && sums.result != sums.x &&
        sums.result != sums.dsum)
      sums.d = sums.result;
    if (sums.d == nullptr) return;
    apply_.uses = Uses::neither;
    apply_.block.activation = {};
    apply_.block.buffers.dy = sums.d;
    apply_.block.in_place |= sums.d == sums.result;
  }

  // Memory should be busy in both loops. While a tile stays in cache, its sums fetch what the last
  // loop will write, and that loop fetches what the next tile will read.
  void plan_prefetches(const Buffers& b) {
    const auto at = [&](const void* buffer, Index distance) {
      return buffer != nullptr ? beyond(buffer, distance, plan_.norm.dtype) : nullptr;
    };
    const auto set = [](Block<W>& block, const void* first, const void* second, const void* third,
                        const void* also) {
      block.upcoming[0] = first != nullptr ? first : second;
      block.upcoming[1] = second != nullptr ? second : first;
      block.upcoming[2] = third != nullptr ? third : block.upcoming[1];
      block.also_upcoming = also;
    };
    const bool adds = b.addends[0] != nullptr;
    const void* const x = adds ? b.addends[0] : b.x;
    if (plan_.streams_tiles && b.result != nullptr && has_sums_) {
      const Index next = plan_.tile_channels() * plan_.positions;
      const void* const read = adds ? b.addends[1] : b.dsum != nullptr ? b.dsum : b.residual;
      set(sums_.block, b.result, at(b.dy, next), nullptr, at(adds ? b.x : b.d, next));
      set(apply_.block, at(x, next), nullptr, nullptr, at(read, next));
      return;
    }
    const Index row = plan_.channels * plan_.fold;
    const auto bytes = row * static_cast<Index>(size_of(plan_.norm.dtype));
    const Index ahead = std::max<Index>(plan_.columns ? band_height(bytes) * row : 2048, 1024);
    set(sums_.block, at(x, ahead), at(b.dy, ahead), nullptr,
        at(is_backward ? b.residual : b.addends[1], ahead));
    set(apply_.block, at(b.result, ahead), at(b.x, ahead), at(apply_.block.buffers.dy, ahead),
        at(is_backward ? b.dsum : b.residual, ahead));
  }

  // How many count, in each channel of the tile.
  Index positions() const {
    if (given_.lengths.empty()) return tile_.samples * plan_.positions;
    const auto lengths = given_.lengths.subspan(tile_.sample, tile_.samples);
    return std::accumulate(lengths.begin(), lengths.end(), Index{0});
  }

  template <class T>
  T* at_tile(std::span<T> statistic) const {
    return statistic.empty() ? nullptr : statistic.data() + tile_.set;
  }

  void forward() {
    find_statistics(
        sums_, {at_tile(given_.mean), nullptr, at_tile(given_.variance), at_tile(given_.rstd)});
    sweep_.apply(apply_, tile_);
  }

  void backward() {
    given_.rstd.empty() ? find_statistics_again() : take_statistics();
    if (has_sums_) {
      sweep_.sum(sums_, tile_);
      merge_gradient_sums();
    }
    if (!has_apply_) return;
    if (plan_.by_position) {
      if (recent_rows_ + tile_.channels > recent_rows) flush();
      recent_rows_ += tile_.channels;
    }
    sweep_.apply(apply_, tile_);
  }

  void forward(const Stage& stage) {
    const Index set = tile_.set;
    if (stage.kind == Stage::sum)
      return find_statistics(
          sums_, {stage.mean_high + set, stage.mean_low + set, stage.variance + set, nullptr});
    take_statistics(stage);
    sweep_.apply(apply_, tile_);
  }

  void backward(const Stage& stage) {
    take_statistics(stage);
    const Coefficients<W>& k = space_.coefficients;
    const Index first = tile_.channel;
    if (stage.kind == Stage::sum) {
      sweep_.sum(sums_, tile_);
      merge_gradient_sums();
      std::copy_n(space_.dbeta.totals + first, tile_.channels, stage.d + first);
      std::copy_n(space_.dgamma.totals + first, tile_.channels, stage.d_xhat + first);
      return;
    }
    for (Index c = 0; c < tile_.channels; ++c) {
      k.mean_g[c] = static_cast<W>(stage.d[first + c] * k.gamma[c]);
      k.mean_gx[c] = static_cast<W>(stage.d_xhat[first + c] * k.gamma[c]);
    }
    // This stage runs no sums, so it has no d to reuse.
    Step<W> apply{loops_.input_gradient, Uses::dy, sums_.block, sums_.block.buffers.result};
    sweep_.apply(apply, tile_);
  }

  void sum_moments(typename NormLoops<W>::Loop loop) {
    Step<W> step{loop, Uses::neither, sums_.block};
    sweep_.sum(step, tile_);
  }

  void find_statistics(Step<W>& moments, const SetStatistics& found) {
    if (plan_.statistics != Statistics::measured) return take_constants();
    // Sums about 0 are the cheapest; a mean far from 0 gets a second try, about itself.
    sweep_.sum(moments, tile_);
    if (merges_.measure(merge_, false, found)) return;
    sum_moments(loops_.centred_moments);
    merges_.measure(merge_, true, found);
  }

  void find_statistics_again() {
    Step<W> moments{loops_.moments, Uses::neither, sums_.block};
    find_statistics(moments, {});
  }

  void take_constants() {
    const auto [mean, rstd] = space_.of_sets;
    const bool has_none = plan_.statistics == Statistics::none;
    for (Index c = 0; c < tile_.channels; ++c) {
      const auto running = [&](const Input& values) { return element(values, tile_.channel + c); };
      mean[c] = has_none ? 0 : running(given_.running_mean);
      rstd[c] = has_none ? 1 : 1 / std::sqrt(running(given_.running_var) + plan_.norm.eps);
    }
    merges_.adopt(merge_, mean, nullptr, rstd);
  }

  void take_statistics() {
    const double* const rstd = at_tile(given_.rstd);
    merges_.adopt(merge_, plan_.centred ? at_tile(given_.mean) : nullptr, nullptr, rstd);
    if (!std::is_same_v<W, double> || !plan_.centred) return;
    // One f64 does not hold the mean of f64 input well enough, so the rest is measured again.
    sum_moments(loops_.centred_moments);
    merges_.recentre(merge_, rstd);
  }

  void take_statistics(const Stage& stage) {
    double* const rstd = space_.of_sets[1];
    for (Index c = 0; c < tile_.channels; ++c)
      rstd[c] = 1 / std::sqrt(stage.variance[tile_.set + c] + plan_.norm.eps);
    merges_.adopt(merge_, stage.mean_high + tile_.set, stage.mean_low + tile_.set, rstd);
  }

  // Where this tile starts in a gamma or beta of that size.
  Index first_parameter(Index size) const {
    return tile_.channel + (size > plan_.channels ? tile_.sample * plan_.channels : 0);
  }

  void read_parameters() const {
    if (plan_.by_position) return;
    const auto read = [&](const Input& given, double offset, double absent, W* values) {
      const auto size = static_cast<Index>(given.size);
      if (size > 1)
        return merges_.convert(given, first_parameter(size), tile_.channels, offset, values);
      std::fill_n(values, tile_.channels,
                  static_cast<W>(size == 0 ? absent : offset + element(given, 0)));
    };
    read(given_.gamma, plan_.norm.gamma_offset, 1, space_.coefficients.gamma);
    read(given_.beta, 0, 0, space_.coefficients.beta);
  }

  void merge_gradient_sums() const {
    if (plan_.by_position) return merges_.gradient_means(merge_, nullptr, nullptr);
    if (is_empty_) return;  // with no eps, its rstd is infinite
    const Index first = first_parameter(plan_.most_parameters());
    merges_.gradient_means(merge_, space_.dbeta.totals + first, space_.dgamma.totals + first);
  }

  const NormPlan& plan_;
  const Given& given_;
  const MergeSteps<W>& merges_;
  const NormLoops<W>& loops_;
  const Workspace<W>& space_;
  Sweep<W> sweep_;
  Merge<W> merge_;
  Step<W> sums_{};
  Step<W> apply_{};
  bool has_sums_ = plan_.statistics == Statistics::measured;
  bool has_apply_ = true;

  Tile tile_{};
  bool is_empty_ = false;
  Index recent_rows_ = 0;
};

}  // namespace tare::kernels
