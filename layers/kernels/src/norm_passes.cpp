// The forward and backward pass of every mean and variance norm. Each takes a tile at a time:
// sums for each channel, a merge of those into the coefficients of each set, then a loop to apply.
#include <cmath>
#include <functional>
#include <limits>

#include "kernels/share.hpp"
#include "lib/isa.hpp"
#include "norm_sweep.hpp"

namespace tare::kernels {
namespace {

double element(const Input& values, Index i) {
  return with_floating(values.dtype, [&]<class T>(T) {
    return static_cast<double>(static_cast<const T*>(values.data)[i]);
  });
}

// gamma, beta and the running statistics, which both passes read.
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
        has_short_sums_{has_short_sums(call.whole.dtype)} {}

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
    sweep_.apply(loops_.normalize);
  }

  void backward(const NormBackward& buffers) {
    buffers.rstd.empty() ? find_statistics() : take_statistics(buffers.mean, buffers.rstd);
    set_coefficients();
    const bool wants_dx = buffers.dx.size > 0;
    const bool wants_parameters = buffers.dgamma.size > 0 || buffers.dbeta.size > 0;
    if ((wants_dx && plan_.statistics == Statistics::measured) ||
        (wants_parameters && !plan_.by_position)) {
      sweep_.sum(loops_.gradient_sums);
      merge_gradient_sums();
    }
    if (wants_dx || (wants_parameters && plan_.by_position)) sweep_.apply(loops_.input_gradient);
  }

  void forward(const Stage& stage) {
    if (stage.kind == Stage::apply) {
      take_statistics(stage);
      return sweep_.apply(loops_.normalize);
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
      return sweep_.apply(loops_.input_gradient);
    }
    sweep_.sum(loops_.gradient_sums);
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
};

// The scratch of one call.
template <class W>
struct Scratch {
  W* gamma;  // those that go by position, converted to W
  W* beta;
  Workspaces<W> workspaces;

  Scratch(Arena& arena, const Norm& norm, const NormPlan& plan, bool backward)
      : gamma{arena.take<W>(plan.by_position && norm.dtype != DType::f32 ? plan.positions : 0)},
        beta{arena.take<W>(plan.by_position && norm.dtype != DType::f32 ? plan.positions : 0)},
        workspaces{arena, plan, backward} {}
};

template <class W>
ByPosition<W> by_position(const Input& given, const W* absent, W* converted) {
  if (given.size == 0) return {absent, 0};
  if (given.dtype == dtype_of<W>) return {static_cast<const W*>(given.data), ~Index{0}};
  with_floating(given.dtype, [&]<class T>(T) {
    std::copy_n(static_cast<const T*>(given.data), given.size, converted);
  });
  return {converted, ~Index{0}};
}

// Adds up the threads' sums, and those of the samples or channels that share a parameter.
template <class W>
void write_parameter_gradient(const NormPlan& plan, const Workspaces<W>& workspaces,
                              PositionSums<W> Workspace<W>::*which, const Output& gradient) {
  if (gradient.size == 0) return;
  const auto size = static_cast<Index>(gradient.size);
  double* const totals = (workspaces[0].*which).totals;
  const auto add = [&](const auto* terms) {
    std::transform(totals, totals + plan.most_parameters(), terms, totals, std::plus{});
  };
  for (int thread = 0; thread < plan.threads; ++thread) {
    const PositionSums<W> sums = workspaces[thread].*which;
    if (thread > 0) add(sums.totals);
    if (sums.recent != nullptr) add(sums.recent);
  }
  for (Index i = size; i < plan.most_parameters(); ++i) totals[i % size] += totals[i];
  with_floating(gradient.dtype, [&]<class T>(T) {
    std::transform(totals, totals + size, static_cast<T*>(gradient.data), [&](double total) {
      return T(static_cast<Work<T>>(plan.most_parameters() > 0 ? total : 0));
    });
  });
}

template <class W>
const NormLoops<W>& family_of(const NormPlan& plan, Isa isa) {
  const RunLoops& family = plan.columns ? loops_for<ColumnLoops>(isa) : loops_for<RunLoops>(isa);
  if constexpr (std::is_same_v<W, double>) {
    return family.wide;
  } else {
    return family.narrow;
  }
}

template <class W, class Buffers>
void run(const Norm& norm, const NormPlan& plan, const Buffers& buffers, Arena arena,
         const Threads& threads, Isa isa, const Stage* stage) {
  constexpr bool backward = std::is_same_v<Buffers, NormBackward>;
  const Scratch<W> scratch{arena, norm, plan, backward};
  const Constants constants{buffers.gamma, buffers.beta, buffers.running_mean, buffers.running_var,
                            norm.eps};

  Block<W> whole{};
  whole.dtype = norm.dtype;
  whole.activation = norm.activation;
  whole.stride = plan.columns ? plan.channels : plan.positions;
  whole.statistics_are_constant = plan.statistics != Statistics::measured;
  whole.x = whole.dy = buffers.x.data;  // the loops step dy even where they do not read it
  if constexpr (backward) {
    whole.dy = buffers.dy.data;
    whole.result = buffers.dx.size > 0 ? buffers.dx.data : nullptr;
  } else {
    whole.result = buffers.y.data;
  }
  whole.in_place = whole.result == whole.x || whole.result == whole.dy;
  W ones[widest_vector];
  const W zeros[widest_vector] = {};
  if (plan.by_position) {
    std::fill_n(ones, widest_vector, 1);
    whole.gamma = by_position(buffers.gamma, ones, scratch.gamma);
    whole.beta = by_position(buffers.beta, zeros, scratch.beta);
  }
  Sweeper<W> call{plan, threads, family_of<W>(plan, isa), scratch.workspaces, whole};
  if constexpr (backward) {
    call.sums_dgamma = plan.by_position && buffers.dgamma.size > 0;
    call.sums_dbeta = plan.by_position && buffers.dbeta.size > 0;
  }
  const auto clear_sums = [&](int thread) {
    const Workspace<W> space = call.workspaces[thread];
    const Index length = round_up(plan.most_parameters(), widest_vector);
    for (const auto& [sums, by_position] :
         {std::pair{space.dgamma, call.sums_dgamma}, {space.dbeta, call.sums_dbeta}}) {
      if (by_position || !plan.by_position) std::fill_n(sums.totals, length, 0.0);
      if (by_position && plan.is_roomy) std::fill_n(sums.recent, length, W{0});
    }
  };

  const Index tiles = buffers.x.size > 0 ? plan.tiles() : 0;
  const int tasks = plan.share_tiles ? 1 : plan.threads;
  run_tasks(threads, tasks, [&](int task) {
    for (int thread = task; backward && thread < plan.threads; thread += tasks) clear_sums(thread);
    const Workspace<W> space = call.workspaces[task];
    for (Index tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; ++tile) {
      TilePass<W> pass{call, constants, plan.tile(tile), space};
      if constexpr (backward) {
        stage == nullptr ? pass.backward(buffers) : pass.backward(*stage);
      } else {
        stage == nullptr ? pass.forward(buffers) : pass.forward(*stage);
      }
    }
  });

  if constexpr (backward) {
    write_parameter_gradient(plan, call.workspaces, &Workspace<W>::dgamma, buffers.dgamma);
    write_parameter_gradient(plan, call.workspaces, &Workspace<W>::dbeta, buffers.dbeta);
  } else if (tiles == 0) {
    for (const auto statistic : {buffers.mean, buffers.rstd, buffers.variance}) {
      std::fill(statistic.begin(), statistic.end(), std::numeric_limits<double>::quiet_NaN());
    }
  }
}

std::size_t scratch_bytes(const Norm& norm, const NormPlan& plan, bool backward) {
  if (plan.status != Status::ok) return 0;
  Arena arena;
  if (norm.dtype == DType::f64) {
    const Scratch<double> measured{arena, norm, plan, backward};
  } else {
    const Scratch<float> measured{arena, norm, plan, backward};
  }
  return arena.needed();
}

// Fewer threads take larger tiles, and may need more in all.
std::size_t most_scratch_bytes(const Norm& norm, int threads, bool backward,
                               bool is_share = false) {
  std::size_t most = 0;
  for (int count = NormPlan{norm, threads, is_share}.threads; count > 0; --count)
    most = std::max(most, scratch_bytes(norm, {norm, count, is_share}, backward));
  return most;
}

template <class Buffers>
Status check_and_run(const Norm& norm, const Buffers& buffers, std::span<std::byte> scratch,
                     const Threads& threads, const Stage* stage = nullptr) {
  const NormPlan plan{norm, available(threads), stage != nullptr};
  if (const Status status = plan.check(norm, buffers); status != Status::ok) return status;
  constexpr bool backward = std::is_same_v<Buffers, NormBackward>;
  if (scratch.size() < scratch_bytes(norm, plan, backward)) return Status::too_little_scratch;
  const std::optional<Isa> isa = chosen_isa();
  if (!isa) return Status::no_instruction_set;
  const auto pass = norm.dtype == DType::f64 ? run<double, Buffers> : run<float, Buffers>;
  const NormPlan roomy = plan.roomy();
  const bool has_room = scratch.size() >= scratch_bytes(norm, roomy, backward);
  pass(norm, has_room ? roomy : plan, buffers, Arena{scratch}, threads, *isa, stage);
  return Status::ok;
}

}  // namespace

std::size_t forward_scratch(const Norm& norm, int threads) noexcept {
  return most_scratch_bytes(norm, threads, false);
}
std::size_t backward_scratch(const Norm& norm, int threads) noexcept {
  return most_scratch_bytes(norm, threads, true);
}

Status forward(const Norm& norm, const NormForward& buffers, std::span<std::byte> scratch,
               const Threads& threads) noexcept {
  return check_and_run(norm, buffers, scratch, threads);
}

Status backward(const Norm& norm, const NormBackward& buffers, std::span<std::byte> scratch,
                const Threads& threads) noexcept {
  return check_and_run(norm, buffers, scratch, threads);
}

std::size_t stage_scratch(const Norm& norm, int threads) noexcept {
  return most_scratch_bytes(norm, threads, true, true);
}

Status run_stage(const Norm& norm, const NormForward& buffers, const Stage& stage,
                 std::span<std::byte> scratch, const Threads& threads) noexcept {
  return check_and_run(norm, buffers, scratch, threads, &stage);
}

Status run_stage(const Norm& norm, const NormBackward& buffers, const Stage& stage,
                 std::span<std::byte> scratch, const Threads& threads) noexcept {
  return check_and_run(norm, buffers, scratch, threads, &stage);
}

}  // namespace tare::kernels
