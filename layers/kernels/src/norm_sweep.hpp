// Running a SIMD loop over one tile, on one thread or on all.
#pragma once

#include <algorithm>
#include <cmath>

#include "norm_loops.hpp"
#include "norm_plan.hpp"
#include "resources.hpp"

namespace tare::kernels {

/// Adds `term` to `total`, and keeps in `lost` what rounding dropped (Kahan's summation).
inline void add_compensated(double& total, double& lost, double term) {
  const double corrected = term - lost;
  const double next = total + corrected;
  lost = std::isfinite(next) ? (next - total) - corrected : 0;
  total = next;
}

/// One thread's scratch. All but the last two arrays have a place for each channel of a tile.
template <class W>
struct Workspace {
  Coefficients<W> coefficients;
  double* rstd;
  double* rest;  ///< mean - centre
  double* variance;
  double* sums[2];
  double* totals[2];  ///< Where `sums` are moved before they grow long.
  double* lost[2];
  double* dbeta;  ///< For the whole call.
  double* dgamma;

  Workspace(Arena& arena, const NormPlan& plan, bool backward) {
    const Index n = plan.tile_channels;
    const Index summed = backward || plan.statistics == Statistics::measured ? n : 0;
    const Index long_sums = plan.set_size() / plan.group > longest_sum ? summed : 0;
    const auto take = [&] { return arena.take<W>(n); };
    coefficients = {take(), take(), take(), take(), take(), take(), take()};
    rstd = arena.take<double>(n);
    rest = arena.take<double>(n);
    variance = arena.take<double>(summed);
    for (int i = 0; i < 2; ++i) {
      sums[i] = arena.take<double>(summed);
      totals[i] = arena.take<double>(long_sums);
      lost[i] = arena.take<double>(long_sums);
    }
    dbeta = arena.take<double>(backward ? plan.most_parameters() : 0);
    dgamma = arena.take<double>(backward ? plan.most_parameters() : 0);
  }

  /// Plain f64 additions in a row, which then err by less than 5e-13 of the sum.
  static constexpr Index longest_sum = 4096;
};

/// The threads' workspaces, one after another in the scratch.
template <class W>
class Workspaces {
 public:
  Workspaces(Arena& arena, const NormPlan& plan, bool backward)
      : start_{arena}, plan_{plan}, backward_{backward} {
    Arena one;
    const Workspace<W> measured{one, plan, backward};
    bytes_ = one.used();
    arena = arena.share(plan.threads, bytes_);
  }

  Workspace<W> operator[](int thread) const {
    Arena arena = start_.share(thread, bytes_);
    return {arena, plan_, backward_};
  }

 private:
  Arena start_;
  const NormPlan& plan_;
  bool backward_;
  std::size_t bytes_;
};

/// What the tiles of one call share. `whole` points at the start of each buffer.
template <class W>
struct Sweeper {
  const NormPlan& plan;
  const Threads& threads;
  const NormLoops<W>& loops;
  Workspaces<W> workspaces;
  Block<W> whole;
};

template <class W>
class Sweep {
 public:
  using Loop = typename NormLoops<W>::Loop;

  Sweep(const Sweeper<W>& call, const Tile& tile, const Workspace<W>& own)
      : call_{call}, tile_{tile}, own_{own} {}

  /// Runs a loop that writes y or dx.
  void apply(Loop loop) const {
    in_parts([&](int part, const Workspace<W>&) {
      for_each_block(part, call_.plan.positions,
                     [&](const Block<W>& block, Index) { loop(block); });
    });
  }

  /// Leaves a loop's two sums for each channel in the tile's workspace.
  void sum(Loop loop) const {
    in_parts([&](int part, const Workspace<W>& space) { sum_part(loop, part, space); });
    for (int part = 1; part < parts(); ++part) {
      const Workspace<W> other = call_.workspaces[part];
      for_each_sum([&](int i, Index c) { own_.sums[i][c] += other.sums[i][c]; });
    }
  }

  /// Adds the tile's share of a dgamma and dbeta that go by position.
  void sum_by_position() const {
    in_parts([&](int part, const Workspace<W>& space) {
      for_each_block(part, call_.plan.positions, [&](Block<W>& block, Index position) {
        block.first = space.dbeta + position;
        block.second = space.dgamma + position;
        call_.loops.position_sums(block);
      });
    });
  }

 private:
  int parts() const { return call_.plan.share_tiles ? call_.plan.threads : 1; }

  template <class Body>
  void in_parts(const Body& body) const {
    run_tasks(call_.threads, parts(),
              [&](int part) { part == 0 ? body(0, own_) : body(part, call_.workspaces[part]); });
  }

  template <class Body>
  void for_each_sum(const Body& body) const {
    for (int i = 0; i < 2; ++i) {
      for (Index c = 0; c < tile_.channels; ++c) body(i, c);
    }
  }

  // Calls `body(block, its first position)` for one part's share of the samples and positions.
  template <class Body>
  void for_each_block(int part, Index longest, const Body& body) const {
    const NormPlan& plan = call_.plan;
    const Block<W>& whole = call_.whole;
    const Index count = tile_.samples * plan.positions;
    const Index share = parts() == 1 ? count : round_up(divide_up(count, parts()), widest_vector);
    Index left = std::min(share, count - part * share);
    Index sample = tile_.sample + (part == 0 ? 0 : part * share / plan.positions);
    Index position = part == 0 ? 0 : part * share % plan.positions;

    Block<W> block = whole;
    block.channels = tile_.channels;
    block.coefficients = own_.coefficients;
    for (; left > 0; left -= block.positions) {
      const Index start = sample * plan.channels * plan.positions +
                          (plan.columns ? position * plan.channels + tile_.channel
                                        : tile_.channel * plan.positions + position);
      block.positions = std::min({left, longest, plan.positions - position});
      block.x = advance(whole.x, start, whole.dtype);
      block.dy = advance(whole.dy, start, whole.dtype);
      block.result = advance(whole.result, start, whole.dtype);
      if (plan.by_position) {
        block.gamma.values = whole.gamma.values + (position & whole.gamma.mask);
        block.beta.values = whole.beta.values + (position & whole.beta.mask);
      }
      body(block, position);
      position += block.positions;
      if (position == plan.positions) {
        position = 0;
        ++sample;
      }
    }
  }

  void sum_part(Loop loop, int part, const Workspace<W>& space) const {
    const auto clear = [&](double* const(&pair)[2]) {
      for (double* values : pair) std::fill_n(values, round_up(tile_.channels, widest_vector), 0.0);
    };
    const auto move_to_totals = [&] {
      for_each_sum([&](int i, Index c) {
        add_compensated(space.totals[i][c], space.lost[i][c], std::exchange(space.sums[i][c], 0));
      });
    };
    clear(space.sums);
    bool has_totals = false;
    Index length = 0;
    for_each_block(part, Workspace<W>::longest_sum, [&](Block<W>& block, Index) {
      if (length >= Workspace<W>::longest_sum) {
        if (!std::exchange(has_totals, true)) {
          clear(space.totals);
          clear(space.lost);
        }
        move_to_totals();
        length = 0;
      }
      block.first = space.sums[0];
      block.second = space.sums[1];
      loop(block);
      length += block.positions;
    });
    if (has_totals)
      for_each_sum(
          [&](int i, Index c) { space.sums[i][c] += space.totals[i][c] - space.lost[i][c]; });
  }

  const Sweeper<W>& call_;
  Tile tile_;
  const Workspace<W>& own_;
};

}  // namespace tare::kernels
