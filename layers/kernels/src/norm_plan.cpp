#include "norm_plan.hpp"

#include <cmath>
#include <numeric>
#include "pool_loops.hpp"
#include "resources.hpp"

namespace tare::kernels {
namespace {

bool is_sound(const Activation& activation) {
  return activation.kind <= Activation::Kind::gelu &&
         (activation.kind != Activation::Kind::relux || activation.limit >= 0) &&
         std::isfinite(activation.slope);
}

Status view_rows(const Norm& norm, NormPlan& plan) {
  const int rank = norm.shape.rank();
  if (norm.axis < -rank || norm.axis >= rank)
    return rank == 0 ? Status::bad_shape : Status::bad_setting;
  const int axis = norm.axis < 0 ? norm.axis + rank : norm.axis;
  plan.channels = norm.shape.elements(0, axis);
  plan.positions = norm.shape.elements(axis);
  plan.by_position = true;
  plan.centred = norm.kind == NormKind::layer;
  return Status::ok;
}

Status view_channels(const Norm& norm, NormPlan& plan) {
  const Shape& shape = norm.shape;
  const bool last = norm.layout == Layout::nhwc;
  const bool one_gamma_for_all_samples =
      norm.kind == NormKind::batch || norm.kind == NormKind::scale_shift;
  const int least_rank = norm.kind == NormKind::instance     ? 3
                         : one_gamma_for_all_samples && last ? 1
                                                             : 2;
  if (shape.rank() < least_rank) return Status::bad_shape;

  plan.samples = shape.rank() > 1 ? shape[0] : 1;
  plan.channels = shape[last ? -1 : 1];
  plan.positions = last ? shape.elements(1, shape.rank() - 1) : shape.elements(2);
  // With one channel or one position the layouts are the same, so the longer axis gets the lanes.
  plan.columns = plan.channels > 1 && (last || plan.positions == 1);
  if (one_gamma_for_all_samples && (plan.columns || plan.channels == 1)) {
    plan.positions *= std::exchange(plan.samples, 1);
  }

  if (norm.kind == NormKind::group) {
    if (norm.groups < 1 || plan.channels % norm.groups != 0) return Status::bad_setting;
    plan.group = std::max<Index>(plan.channels / norm.groups, 1);
  } else if (norm.kind == NormKind::scale_shift) {
    plan.statistics = Statistics::none;
  } else if (!norm.training) {
    plan.statistics = Statistics::running;
  }
  plan.per_sample = norm.per_sample && !one_gamma_for_all_samples;
  plan.across_samples = norm.kind == NormKind::batch && norm.training;
  return Status::ok;
}

constexpr Index in_a_piece = 8192;  // elements

// A band is an image or, with channels last, a row of windows if those leave no rows over.
void cut_into_pieces(NormPlan& plan) {
  const Size2d image = plan.pooling->image;
  const Index rows = plan.pooling->window.height;
  plan.band = (plan.columns && image.height % rows == 0 ? rows : image.height) * image.width;
  const Index bands = std::max<Index>(in_a_piece / (plan.band * plan.tile_channels), 1);
  plan.piece = std::min(bands * plan.band, plan.positions);
  const Index in_a_tile = (plan.across_samples ? plan.samples : 1) * plan.positions / plan.band;
  plan.share_tiles = plan.share_tiles && in_a_tile >= plan.threads;
}

void cut_into_tiles(NormPlan& plan, int most_threads) {
  constexpr Index in_second_level_cache = 32768;  // elements of x, leaving room for dy and dx
  constexpr Index in_last_level_cache = 1 << 21;
  constexpr Index most_columns = 512;
  const Index most_runs = plan.is_roomy ? 512 : 128;
  const Index elements = plan.samples * plan.channels * plan.positions;
  plan.threads = threads_for(elements, most_threads);

  // A batch norm that stays in cache as a whole is fastest in memory order, all channels at once.
  const Index tile =
      plan.across_samples
          ? (elements <= in_last_level_cache ? elements : 2 * in_second_level_cache / plan.samples)
          : std::min(in_second_level_cache, elements / plan.threads);
  // What is pooled at once lies together in memory, and in the scratch stays close to the core.
  const bool pools = plan.pooling != nullptr;
  const Index channels = plan.columns
                             ? (pools ? plan.channels : most_columns)
                             : std::clamp<Index>((pools ? std::min(tile, in_a_piece) : tile) /
                                                     std::max<Index>(plan.positions, 1),
                                                 1, most_runs);
  // Tiles of equal size, each of whole groups.
  const Index groups = std::max<Index>(plan.channels / plan.group, 1);
  const Index tiles = divide_up(groups, std::max<Index>(channels / plan.group, 1));
  plan.tile_channels = divide_up(groups, tiles) * plan.group;
  plan.share_tiles = plan.tiles() < Index{4} * plan.threads && plan.tiles() % plan.threads != 0;
  if (pools) cut_into_pieces(plan);

  if (plan.is_roomy && plan.columns && plan.channels < 4 * widest_vector) {
    const Index fold = widest_vector / std::gcd(plan.channels, widest_vector);
    if (plan.positions >= 4 * fold) plan.fold = fold;
  }
}

template <class Buffer>
Status check_parameter(const NormPlan& plan, DType dtype, const Buffer& buffer) {
  const auto size = static_cast<Index>(buffer.size);
  if (size == 0) return Status::ok;
  const bool fits = size == plan.parameters() || size == plan.most_parameters() ||
                    (size == 1 && !plan.by_position);
  return first_problem(
      {unless(fits && buffer.data != nullptr, Status::wrong_size),
       unless(buffer.dtype == dtype || buffer.dtype == DType::f32, Status::bad_dtype)});
}

template <class Buffers>
Status check_inputs(const NormPlan& plan, const Norm& norm, const Buffers& buffers) {
  const auto check_running = [&](const Input& running) {
    if (plan.statistics != Statistics::running)
      return unless(running.size == 0, Status::bad_setting);
    return first_problem(
        {unless(static_cast<Index>(running.size) == plan.channels, Status::wrong_size),
         check_parameter(plan, norm.dtype, running)});
  };
  return first_problem({check_like_x(buffers.x, norm.shape, norm.dtype),
                        check_parameter(plan, norm.dtype, buffers.gamma),
                        check_parameter(plan, norm.dtype, buffers.beta),
                        check_running(buffers.running_mean), check_running(buffers.running_var)});
}

template <class Buffer>
Status check_like_y(const NormPlan& plan, const Norm& norm, const Buffer& buffer) {
  if (plan.pooling == nullptr) return check_like_x(buffer, norm.shape, norm.dtype);
  return check_like_x(buffer, {plan.pooled(norm.shape.elements())}, norm.dtype);
}

Status check_statistic(const NormPlan& plan, std::size_t size) {
  return unless(size == 0 || (plan.statistics == Statistics::measured &&
                              static_cast<Index>(size) == plan.sets()),
                Status::wrong_size);
}

}  // namespace

NormPlan::NormPlan(const Norm& norm, int most_threads, bool is_share, const Pooling* pool)
    : pooling{pool} {
  status =
      first_problem({unless(is_valid(norm.shape), Status::bad_shape),
                     unless(is_floating(norm.dtype), Status::bad_dtype),
                     unless(norm.eps >= 0 && std::isfinite(norm.eps) && is_sound(norm.activation) &&
                                norm.kind >= NormKind::batch && norm.kind <= NormKind::scale_shift,
                            Status::bad_setting)});
  if (status != Status::ok) return;
  status = norm.kind == NormKind::layer || norm.kind == NormKind::rms ? view_rows(norm, *this)
                                                                      : view_channels(norm, *this);
  if (across_samples && set_size() == 1 && !is_share) status = Status::bad_shape;
  if (status == Status::ok) cut_into_tiles(*this, most_threads);
}

NormPlan NormPlan::roomy() const {
  NormPlan plan = *this;
  plan.is_roomy = true;
  cut_into_tiles(plan, threads);
  return plan;
}

Index NormPlan::pooled(Index elements) const {
  return elements / band * (band / pooling->image.width / pooling->window.height) *
         pooling->output().width;
}

bool can_pool(const Norm& norm, const Pooling& pooling, int threads) noexcept {
  if (norm.shape.elements() == 0 || norm.kind == NormKind::layer || norm.kind == NormKind::rms)
    return false;
  const NormPlan plan{norm, threads, false, &pooling};
  const Size2d window = pooling.window;
  const bool has_loops =
      pooling.kind == Pooling::global_mean ||
      (window.height * window.width <= largest_window && (plan.columns || window.width == 2));
  return plan.status == Status::ok && has_loops &&
         (plan.share_tiles || plan.tiles() >= plan.threads);
}

Index NormPlan::tiles() const {
  return (across_samples ? 1 : samples) * divide_up(channels, tile_channels);
}

Tile NormPlan::tile(Index number) const {
  const Index in_a_sample = divide_up(channels, tile_channels);
  const Index channel = number % in_a_sample * tile_channels;
  return {number / in_a_sample, across_samples ? samples : 1, channel,
          std::min(tile_channels, channels - channel)};
}

Status NormPlan::check(const Norm& norm, const NormForward& buffers) const {
  if (status != Status::ok) return status;
  return first_problem({check_inputs(*this, norm, buffers), check_like_y(*this, norm, buffers.y),
                        check_same_or_apart(buffers.x, buffers.y),
                        check_statistic(*this, buffers.mean.size()),
                        check_statistic(*this, buffers.rstd.size()),
                        check_statistic(*this, buffers.variance.size())});
}

Status NormPlan::check(const Norm& norm, const NormBackward& buffers) const {
  if (status != Status::ok) return status;
  return first_problem(
      {check_inputs(*this, norm, buffers), check_like_y(*this, norm, buffers.dy),
       buffers.dx.size > 0 ? check_like_x(buffers.dx, norm.shape, norm.dtype) : Status::ok,
       check_same_or_apart(buffers.x, buffers.dx), check_same_or_apart(buffers.dy, buffers.dx),
       check_parameter(*this, norm.dtype, buffers.dgamma),
       check_parameter(*this, norm.dtype, buffers.dbeta),
       check_statistic(*this, buffers.rstd.size()),
       unless(!centred || buffers.mean.size() == buffers.rstd.size(), Status::wrong_size)});
}

}  // namespace tare::kernels
