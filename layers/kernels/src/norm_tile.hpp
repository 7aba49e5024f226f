// One tile's part of a pass: sums for each channel, a merge of those into the coefficients of each
// set, then a loop to apply.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/share.hpp"
#include "norm_sweep.hpp"

namespace tare::kernels {

inline double element(const Input& values, Index i) {
  return with_floating(values.dtype, [&]<class T>(T) {
    return static_cast<double>(static_cast<const T*>(values.data)[i]);
  });
}

/// gamma, beta and the running statistics, which both passes read.
struct Constants {
  Input gamma;
  Input beta;
  Input running_mean;
  Input running_var;
  double eps;
};

template <class W>
class TilePass {
 public:
  TilePass(const Sweeper<W>& call, const Constants& constants, const Tile& tile,
           const Workspace<W>& space)
      : plan_{call.plan},
        loops_{call.loops},
        constants_{constants},
        tile_{tile},
        space_{space},
        k_{space.coefficients},
        sweep_{call, tile, space},
        has_short_sums_{has_short_sums(call.whole.dtype)},
        keeps_d_{call.whole.keeps_d} {}

  void forward(const NormForward& buffers) {
    find_statistics();
    const auto hand_out = [&](std::span<double> statistic, const auto& of_channel) {
      if (!statistic.empty())
        for_each_set([&](Index set, Index c) { statistic[set] = of_channel(c); });
    };
    hand_out(buffers.mean, [&](Index c) { return k_.centre[c] + space_.rest[c]; });
    hand_out(buffers.rstd, [&](Index c) { return space_.rstd[c]; });
    hand_out(buffers.variance, [&](Index c) { return space_.variance[c]; });
    set_coefficients();
    sweep_.apply(loops_.normalize, Uses::y);
  }

  void backward(const NormBackward& buffers) {
    buffers.rstd.empty() ? find_statistics() : take_statistics(buffers.mean, buffers.rstd);
    set_coefficients();
    const bool wants_dx = buffers.dx.size > 0;
    const bool wants_parameters = buffers.dgamma.size > 0 || buffers.dbeta.size > 0;
    const bool sums = (wants_dx && plan_.statistics == Statistics::measured) ||
                      (wants_parameters && !plan_.by_position);
    if (sums) {
      sweep_.sum(loops_.gradient_sums, Uses::dy);
      merge_gradient_sums();
    }
    if (wants_dx || (wants_parameters && plan_.by_position))
      sweep_.apply(loops_.input_gradient, sums && keeps_d_ ? Uses::neither : Uses::dy);
  }

  void forward(const Stage& stage) {
    if (stage.kind == Stage::apply) {
      take_statistics(stage);
      return sweep_.apply(loops_.normalize, Uses::y);
    }
    find_statistics();
    for_each_set([&](Index set, Index c) {
      stage.mean_high[set] = k_.centre[c];
      stage.mean_low[set] = space_.rest[c];
      stage.variance[set] = space_.variance[c];
    });
  }

  void backward(const Stage& stage) {
    take_statistics(stage);
    if (stage.kind == Stage::apply) {
      for_each_set([&](Index set, Index c) {
        k_.mean_g[c] = static_cast<W>(stage.d[set] * k_.gamma[c]);
        k_.mean_gx[c] = static_cast<W>(stage.d_xhat[set] * k_.gamma[c]);
      });
      return sweep_.apply(loops_.input_gradient, Uses::dy);
    }
    sweep_.sum(loops_.gradient_sums, Uses::dy);
    standardize_second_sum();
    for_each_set([&](Index set, Index c) {
      stage.d[set] = space_.dbeta.totals[set] = space_.sums[0][c];
      stage.d_xhat[set] = space_.dgamma.totals[set] = space_.sums[1][c];
    });
  }

 private:
  static constexpr bool is_f64 = std::is_same_v<W, double>;

  // Calls `body(number of the set, its first channel in the tile)`.
  template <class Body>
  void for_each_set(const Body& body) const {
    const Index first = plan_.first_set(tile_);
    if (plan_.group == 1) return for_each_channel([&](Index c) { body(first + c, c); });
    for (Index set = first, c = 0; c < tile_.channels; c += plan_.group) body(set++, c);
  }

  // Sets of a few dozen elements spend much of their time in these loops, so they are kept simple
  // enough for the compiler to vectorize.
  template <class Body>
  void for_each_channel(const Body& body) const {
    const Index channels = tile_.channels;
#pragma omp simd
    for (Index c = 0; c < channels; ++c) body(c);
  }

  // Gives each channel of a set the value that its first has.
  void spread(double* values) const {
    if (plan_.group == 1) return;
    for_each_set([&](Index, Index c) { std::fill_n(values + c + 1, plan_.group - 1, values[c]); });
  }

  // Turns what was summed for each channel into the mean over its set.
  void average(double* sums) const {
    for (Index first = 0; plan_.group > 1 && first < tile_.channels; first += plan_.group) {
      double total = sums[first];
      double lost = 0;
      for (Index c = first + 1; c < first + plan_.group; ++c)
        is_f64 ? add_compensated(total, lost, sums[c]) : void(total += sums[c]);
      sums[first] = total;
    }
    spread(sums);
    // In f64 only a true division gives a constant input back exactly.
    const auto count = static_cast<double>(plan_.set_size());
    for_each_channel([=, inverse = 1 / count](Index c) {
      sums[c] = is_f64 ? sums[c] / count : sums[c] * inverse;
    });
  }

  // The mean, about + off, is kept as two numbers, since W alone cannot hold it well enough.
  void set_mean(Index c, double about, double off) const {
    const auto centre = static_cast<W>(about + off);
    k_.centre[c] = centre;
    space_.rest[c] = (about - centre) + off;
  }

  // Returns whether E[x²] - E[x]² cancelled too much in some set, or x² left the range of f32.
  template <bool about_centre>
  bool measure() {
    constexpr double most_cancellation = is_f64 ? 4 : 4096;
    double* const off = space_.sums[0];
    double* const square = space_.sums[1];
    sweep_.sum(about_centre ? loops_.centred_moments : loops_.moments);
    plan_.centred ? average(off) : void(std::fill_n(off, tile_.channels, 0.0));
    average(square);
    for_each_set([&, eps = constants_.eps](Index, Index c) {
      const double difference = square[c] - off[c] * off[c];
      const double variance = difference < 0 ? 0 : difference;
      space_.variance[c] = variance;
      space_.rstd[c] = 1 / std::sqrt(variance + eps);
    });
    spread(space_.rstd);
    for_each_channel([&](Index c) { set_mean(c, about_centre ? k_.centre[c] : 0, off[c]); });
    for (Index c = 0; c < tile_.channels; c += plan_.group) {
      if (!(off[c] * off[c] <= most_cancellation * space_.variance[c])) return true;
      if (has_short_sums_ && (square[c] < 1e-30 || square[c] > 1e37)) return true;
    }
    return false;
  }

  void find_statistics() {
    if (plan_.statistics == Statistics::measured) {
      // Sums about 0 are the cheapest; a mean far from 0 gets a second try, about itself.
      if (measure<false>()) measure<true>();
      return;
    }
    for (Index c = 0; c < tile_.channels; ++c) {
      const auto running = [&](const Input& values) { return element(values, tile_.channel + c); };
      const bool has_none = plan_.statistics == Statistics::none;
      set_mean(c, has_none ? 0 : running(constants_.running_mean), 0);
      space_.rstd[c] =
          has_none ? 1 : 1 / std::sqrt(running(constants_.running_var) + constants_.eps);
    }
  }

  void take_statistics(std::span<const double> mean, std::span<const double> rstd) {
    const auto take = [&](std::span<const double> statistic, double* values) {
      for_each_set([&](Index set, Index c) { values[c] = statistic[set]; });
      spread(values);
    };
    double* const about = space_.variance;  // which the backward pass has no other use for
    take(rstd, space_.rstd);
    plan_.centred ? take(mean, about) : void(std::fill_n(about, tile_.channels, 0.0));
    for_each_channel([&](Index c) { set_mean(c, about[c], 0); });
    if (!is_f64 || !plan_.centred) return;
    // One f64 does not hold the mean of f64 input well enough, so the rest is measured again.
    sweep_.sum(loops_.centred_moments);
    average(space_.sums[0]);
    for_each_channel([&](Index c) { set_mean(c, about[c], space_.sums[0][c]); });
  }

  void take_statistics(const Stage& stage) {
    for_each_set([&](Index set, Index c) {
      set_mean(c, stage.mean_high[set], stage.mean_low[set]);
      space_.rstd[c] = 1 / std::sqrt(stage.variance[set] + constants_.eps);
    });
    set_coefficients();
  }

  // Where this tile starts in a gamma or beta of that size.
  Index first_parameter(Index size) const {
    return tile_.channel + (size > plan_.channels ? tile_.sample * plan_.channels : 0);
  }

  void read_parameter(const Input& given, W absent, W* values) const {
    if (given.size <= 1) {
      std::fill_n(values, tile_.channels,
                  given.size == 0 ? absent : static_cast<W>(element(given, 0)));
      return;
    }
    with_floating(given.dtype, [&]<class T>(T) {
      std::copy_n(
          static_cast<const T*>(given.data) + first_parameter(static_cast<Index>(given.size)),
          tile_.channels, values);
    });
  }

  void set_coefficients() {
    for_each_channel([&](Index c) {
      // A tiny eps must not turn the 0 of a constant input into 0 * infinity.
      constexpr double largest = std::numeric_limits<W>::max();
      const double rstd = space_.rstd[c];
      const double offset = -space_.rest[c] * rstd;
      k_.rstd[c] = static_cast<W>(((rstd > largest) & (rstd < INFINITY)) ? largest : rstd);
      k_.offset[c] = static_cast<W>(space_.rest[c] == 0 ? 0 : offset);
    });
    if (plan_.by_position) return;
    read_parameter(constants_.gamma, 1, k_.gamma);
    read_parameter(constants_.beta, 0, k_.beta);
  }

  // From Σ d * (x - centre) to Σ d * xhat.
  void standardize_second_sum() {
    for_each_channel(
        [&, d = space_.sums[0], d_xhat = space_.sums[1], has_rstd = has_short_sums_](Index c) {
          const double rstd = space_.rstd[c];
          d_xhat[c] = has_rstd ? d_xhat[c] + k_.offset[c] * d[c]
                               : (d_xhat[c] - space_.rest[c] * d[c]) * rstd;
        });
  }

  void merge_gradient_sums() {
    double* const d = space_.sums[0];
    double* const d_xhat = space_.sums[1];
    standardize_second_sum();
    if (!plan_.by_position) {  // else gamma is in the sums already
      for_each_channel([&, first = first_parameter(plan_.most_parameters())](Index c) {
        space_.dbeta.totals[first + c] += d[c];
        space_.dgamma.totals[first + c] += d_xhat[c];
        d[c] *= k_.gamma[c];
        d_xhat[c] *= k_.gamma[c];
      });
    }
    plan_.centred ? average(d) : void(std::fill_n(d, tile_.channels, 0.0));
    average(d_xhat);
    for_each_channel([&](Index c) {
      k_.mean_g[c] = static_cast<W>(d[c]);
      k_.mean_gx[c] = static_cast<W>(d_xhat[c]);
    });
  }

  const NormPlan& plan_;
  const NormLoops<W>& loops_;
  const Constants& constants_;
  Tile tile_;
  const Workspace<W>& space_;
  const Coefficients<W>& k_;
  Sweep<W> sweep_;
  bool has_short_sums_;
  bool keeps_d_;
};

}  // namespace tare::kernels
