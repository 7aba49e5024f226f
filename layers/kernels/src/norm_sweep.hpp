// Running a SIMD loop over one tile, on one thread or on all.
#pragma once

#include <algorithm>
#include <cmath>

#include "norm_loops.hpp"
#include "norm_plan.hpp"
#include "pool_loops.hpp"
#include "resources.hpp"

namespace tare::kernels {

/// Adds `term` to `total`, and keeps in `lost` what rounding dropped (Kahan's summation).
inline void add_compensated(double& total, double& lost, double term) {
  const double corrected = term - lost;
  const double next = total + corrected;
  lost = std::isfinite(next) ? (next - total) - corrected : 0;
  total = next;
}

/// One thread's scratch. Most arrays have a place for each channel of a tile.
template <class W>
struct Workspace {
  Coefficients<W> coefficients;
  double* rstd;
  double* rest;  ///< mean - centre
  double* variance;
  double* sums[2];
  double* totals[2];  ///< Where `sums` are moved before they grow long.
  double* lost[2];
  PositionSums<W> dbeta;  ///< For the whole call.
  PositionSums<W> dgamma;
  void* piece;  ///< Of the y or dy that is pooled.

  Workspace(Arena& arena, const NormPlan& plan, bool backward) {
    const Index n = plan.tile_channels * plan.fold;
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
    for (PositionSums<W>* gradient : {&dbeta, &dgamma}) {
      gradient->totals = arena.take<double>(backward ? plan.most_parameters() : 0);
      if (backward && plan.by_position && plan.is_roomy)
        gradient->recent = arena.take<W>(plan.positions);
    }
    piece =
        arena.take<W>(plan.pooling != nullptr ? plan.piece * plan.tile_channels + piece_margin : 0);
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
  bool sums_dgamma = false;  ///< By position.
  bool sums_dbeta = false;
  const PoolLoops* pool_loops = nullptr;
  void* pooled = nullptr;  ///< y or dy, if the plan pools.
};

/// Which of y and dy a loop writes or reads. It is the one that pooling stands in front of.
enum class Uses { neither, y, dy };

template <class W>
class Sweep {
 public:
  using Loop = typename NormLoops<W>::Loop;

  Sweep(const Sweeper<W>& call, const Tile& tile, const Workspace<W>& own)
      : call_{call}, tile_{tile}, own_{own} {}

  /// Runs a loop that writes y or dx. One that uses neither y nor dy reads the d that the sums
  /// kept.
  void apply(Loop loop, Uses uses) const {
    repeat_coefficients();
    in_parts([&](int part, const Workspace<W>& space) {
      const auto from = [](const PositionSums<W>& sums, Index position) {
        return PositionSums<W>{sums.recent != nullptr ? sums.recent + position : nullptr,
                               sums.totals + position};
      };
      for_each_block(part, call_.plan.positions, uses, space, [&](Block<W>& block, Index position) {
        if (call_.sums_dgamma) block.dgamma = from(space.dgamma, position);
        if (call_.sums_dbeta) block.dbeta = from(space.dbeta, position);
        if (uses == Uses::neither) {
          block.activation = {};
          block.dy = block.result;
          block.in_place = true;
        }
        loop(block);
      });
    });
  }

  /// Leaves a loop's two sums for each channel in the tile's workspace.
  void sum(Loop loop, Uses uses = Uses::neither) const {
    repeat_coefficients();
    in_parts([&](int part, const Workspace<W>& space) { sum_part(loop, uses, part, space); });
    for (int part = 1; part < parts(); ++part) {
      const Workspace<W> other = call_.workspaces[part];
      for_each_sum([&](int i, Index c) { own_.sums[i][c] += other.sums[i][c]; });
    }
    for (double* const sums : own_.sums) {
      for (Index c = columns() - tile_.channels - 1; c >= 0; --c)
        sums[c] += sums[c + tile_.channels];
    }
  }

 private:
  int parts() const { return call_.plan.share_tiles ? call_.plan.threads : 1; }
  Index columns() const { return tile_.channels * call_.plan.fold; }

  void repeat_coefficients() const {
    const Coefficients<W>& k = own_.coefficients;
    for (Index c = tile_.channels; c < columns(); c *= 2) {  // the fold is a power of two
      for (W* const values : {k.centre, k.rstd, k.offset, k.gamma, k.beta, k.mean_g, k.mean_gx})
        std::copy_n(values, c, values + c);
    }
  }

  template <class Body>
  void in_parts(const Body& body) const {
    run_tasks(call_.threads, parts(),
              [&](int part) { part == 0 ? body(0, own_) : body(part, call_.workspaces[part]); });
  }

  template <class Body>
  void for_each_sum(const Body& body) const {
    for (int i = 0; i < 2; ++i) {
      for (Index c = 0; c < columns(); ++c) body(i, c);
    }
  }

  // Calls `body(block, its first position)` for one part's share of the samples and positions.
  template <class Body>
  void for_each_block(int part, Index longest, Uses uses, const Workspace<W>& space,
                      const Body& body) const {
    const NormPlan& plan = call_.plan;
    if (plan.pooling == nullptr) uses = Uses::neither;
    if (uses != Uses::neither) longest = plan.piece;
    const Index positions = plan.positions;
    const Index count = tile_.samples * positions;
    const Index step = plan.pooling != nullptr ? plan.band : widest_vector;
    const Index share = parts() == 1 ? count : round_up(divide_up(count, parts()), step);
    Index left = std::min(share, count - part * share);
    Index sample = part == 0 ? 0 : part * share / positions;
    Index position = part == 0 ? 0 : part * share % positions;

    Block<W> block = call_.whole;
    block.coefficients = own_.coefficients;
    block.first_row = tile_.channel;
    while (left > 0) {
      const Index length = std::min({left, longest, positions - position});
      if (uses == Uses::dy) call_.pool_loops->unpool(piece_at(sample, position, length, space));
      run_piece(block, sample, position, length, uses, space.piece, body);
      if (uses == Uses::y) call_.pool_loops->pool(piece_at(sample, position, length, space));
      left -= length;
      position += length;
      if (position == positions) {
        position = 0;
        ++sample;
      }
    }
  }

  Index start_of(Index sample, Index position) const {
    const NormPlan& plan = call_.plan;
    return (tile_.sample + sample) * plan.channels * plan.positions +
           (plan.columns ? position * plan.channels + tile_.channel
                         : tile_.channel * plan.positions + position);
  }

  PoolPiece piece_at(Index sample, Index position, Index length, const Workspace<W>& space) const {
    const NormPlan& plan = call_.plan;
    const Pooling& pooling = *plan.pooling;
    const DType dtype = call_.whole.dtype;
    const Index start = plan.pooled(start_of(sample, position));
    return {.kind = pooling.kind,
            .dtype = dtype,
            .images = length / plan.band * (plan.columns ? 1 : tile_.channels),
            .depth = plan.columns ? plan.channels : 1,
            .image = {plan.band / pooling.image.width, pooling.image.width},
            .window = pooling.window,
            .full = space.piece,
            .pooled = advance(call_.pooled, start, dtype),
            .winners = advance(pooling.winners, start, dtype)};
  }

  template <class Body>
  void run_piece(Block<W>& block, Index sample, Index position, Index length, Uses uses,
                 void* piece, const Body& body) const {
    const NormPlan& plan = call_.plan;
    const Block<W>& whole = call_.whole;
    const Index first = start_of(sample, position);
    // The rows that are left over from folding make a block of their own.
    for (Index fold = plan.fold; length > 0; fold = 1) {
      const Index start = start_of(sample, position);
      block.channels = tile_.channels * fold;
      block.stride = whole.stride * fold;
      block.positions = fold == 1 ? length : length / fold;
      block.x = advance(whole.x, start, whole.dtype);
      block.dy = advance(whole.dy, start, whole.dtype);
      block.result = advance(whole.result, start, whole.dtype);
      if (uses == Uses::dy) block.dy = advance(piece, start - first, whole.dtype);
      if (uses == Uses::y) block.result = advance(piece, start - first, whole.dtype);
      if (plan.by_position) {
        block.gamma.values = whole.gamma.values + (position & whole.gamma.mask);
        block.beta.values = whole.beta.values + (position & whole.beta.mask);
      }
      body(block, position);
      position += block.positions * fold;
      length -= block.positions * fold;
    }
  }

  void sum_part(Loop loop, Uses uses, int part, const Workspace<W>& space) const {
    const auto clear = [&](double* const(&pair)[2]) {
      for (double* values : pair) std::fill_n(values, round_up(columns(), widest_vector), 0.0);
    };
    const auto move_to_totals = [&] {
      for_each_sum([&](int i, Index c) {
        add_compensated(space.totals[i][c], space.lost[i][c], std::exchange(space.sums[i][c], 0));
      });
    };
    clear(space.sums);
    bool has_totals = false;
    Index length = 0;
    for_each_block(part, Workspace<W>::longest_sum, uses, space, [&](Block<W>& block, Index) {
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
