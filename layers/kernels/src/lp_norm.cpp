// The passes of lp_normalize. With p = 2 it is RMS norm with another rstd, and runs on those loops.
#include <cmath>

#include "lib/isa.hpp"
#include "lp_loops.hpp"
#include "norm_loops.hpp"
#include "resources.hpp"

namespace tare::kernels {
namespace {

class EuclideanTiles {
 public:
  EuclideanTiles(const LpPass& pass, Isa isa, Index width)
      : pass_{pass},
        loops_{pass.inner == 1 ? loops_for<RunLoops>(isa).narrow
                               : loops_for<ColumnLoops>(isa).narrow} {
    std::fill_n(zeros_, width, 0.F);
    std::fill_n(ones_, width, 1.F);
    block_.dtype = pass.dtype;
    block_.positions = pass.length;
    block_.stride = pass.inner == 1 ? pass.length : pass.inner;
    block_.buffers = {.x = pass.x, .dy = pass.dy, .result = pass.result};
    block_.in_place = pass.result == pass.x || pass.result == pass.dy;
    block_.coefficients = {zeros_, inverse_, zeros_, ones_, zeros_, zeros_, along_};
    block_.first = unused_;
    block_.second = sums_;
    ahead_ = pass.inner == 1
                 ? width * pass.length
                 : band_height(pass.inner * static_cast<Index>(size_of(pass.dtype))) * pass.inner;
  }

  // Returns false, having written nothing, if a value is beyond what f32 arithmetic can take.
  bool run(Index start, Index count) {
    block_.start = start;
    block_.channels = count;
    const bool are_rows = pass_.inner == 1;
    sum(loops_.moments, are_rows ? pass_.result : next(pass_.x));
    bool is_short[most_lp_sets];
    bool fits = true;
    for (Index s = 0; s < count; ++s) {
      const double length = std::sqrt(sums_[s]);
      is_short[s] = length < pass_.eps;
      const double divisor = is_short[s] ? pass_.eps : length;
      fits &= (divisor > 1e-14) & (divisor < 1e18);
      inverse_[s] = static_cast<float>(1 / divisor);
    }
    if (!fits) return false;
    if (pass_.dy != nullptr) {
      sum(loops_.gradient_sums, next(pass_.dy));
      for (Index s = 0; s < count; ++s) {
        const double along = has_short_sums(pass_.dtype) ? sums_[s] : sums_[s] * inverse_[s];
        fits &= (along == 0) | ((std::abs(along) > 1e-30) & (std::abs(along) < 1e30));
        along_[s] = is_short[s] ? 0 : static_cast<float>(along);
      }
      if (!fits) return false;
    }
    prefetch(next(are_rows ? pass_.x : pass_.result));
    (pass_.dy != nullptr ? loops_.input_gradient : loops_.normalize)(block_);
    return true;
  }

 private:
  const void* next(const void* buffer) const { return beyond(buffer, ahead_, pass_.dtype); }
  void prefetch(const void* buffer) { std::ranges::fill(block_.upcoming, buffer); }

  void sum(NormLoops<float>::Loop loop, const void* upcoming) {
    for (double* const sums : {unused_, sums_})
      std::fill_n(sums, round_up(block_.channels, widest_vector), 0.0);
    prefetch(upcoming);
    loop(block_);
  }

  const LpPass& pass_;
  const NormLoops<float>& loops_;
  Block<float> block_{};
  Index ahead_;
  float zeros_[most_lp_sets];
  float ones_[most_lp_sets];
  float inverse_[most_lp_sets];
  float along_[most_lp_sets];  // Σ dy y
  double unused_[most_lp_sets];
  double sums_[most_lp_sets];
};

void run(const LpPass& pass, Isa isa, const Threads& threads) {
  const int wanted = threads_for(pass.outer * pass.length * pass.inner, available(threads));

  // Rows make one band of neighbouring sets; columns make one for each outer index.
  const bool are_rows = pass.inner == 1;
  const Index bands = are_rows ? 1 : pass.outer;
  const Index sets = are_rows ? pass.outer : pass.inner;
  constexpr Index in_first_level_cache = 2048;
  const Index fitting = are_rows
                            ? in_first_level_cache / pass.length
                            : round_up(divide_up(sets, divide_up(wanted, bands)), widest_vector);
  const Index width = std::clamp<Index>(fitting, 1, most_lp_sets);
  const Index across = divide_up(sets, width);
  const Index tiles = bands * across;
  const int tasks = static_cast<int>(std::min<Index>(wanted, tiles));
  const bool is_euclidean = pass.p == 2 && pass.dtype != DType::f64;
  run_tasks(threads, tasks, [&](int task) {
    EuclideanTiles euclidean{pass, isa, width};
    for (Index tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; ++tile) {
      const Index first = tile % across * width;
      const Index start =
          are_rows ? first * pass.length : tile / across * pass.length * sets + first;
      const Index count = std::min(width, sets - first);
      if (!is_euclidean || !euclidean.run(start, count))
        loops_for<LpLoops>(isa).pass(pass, start, count);
    }
  });
}

Status check_and_run(const LpNorm& norm, const Input& x, const Input* dy, const Output& result,
                     const Threads& threads) {
  const Shape& shape = norm.shape;
  if (!is_valid(shape) || shape.rank() == 0) return Status::bad_shape;
  const Input& other = dy != nullptr ? *dy : x;
  const Status status =
      first_problem({unless(is_floating(norm.dtype), Status::bad_dtype),
                     unless(norm.p >= 1 && norm.eps >= 0 && std::isfinite(norm.p + norm.eps) &&
                                norm.axis >= -shape.rank() && norm.axis < shape.rank(),
                            Status::bad_setting),
                     check_like_x(x, shape, norm.dtype), check_like_x(other, shape, norm.dtype),
                     check_like_x(result, shape, norm.dtype), check_same_or_apart(x, result),
                     check_same_or_apart(other, result)});
  if (status != Status::ok || x.size == 0) return status;
  const std::optional<Isa> isa = chosen_isa();
  if (!isa) return Status::no_instruction_set;
  const int axis = norm.axis < 0 ? norm.axis + shape.rank() : norm.axis;
  run({norm.dtype, shape.elements(0, axis), shape[axis], shape.elements(axis + 1), norm.p, norm.eps,
       x.data, dy != nullptr ? dy->data : nullptr, result.data},
      *isa, threads);
  return Status::ok;
}

}  // namespace

Status forward(const LpNorm& norm, const LpForward& buffers, const Threads& threads) noexcept {
  return check_and_run(norm, buffers.x, nullptr, buffers.y, threads);
}

Status backward(const LpNorm& norm, const LpBackward& buffers, const Threads& threads) noexcept {
  return check_and_run(norm, buffers.x, &buffers.dy, buffers.dx, threads);
}

}  // namespace tare::kernels
