// The forward and backward pass of every mean and variance norm, a tile at a time.
#include <functional>
#include <limits>

#include "lib/isa.hpp"
#include "norm_tile.hpp"

namespace tare::kernels {
namespace {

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
  const bool pools = plan.pooling != nullptr;
  void* pooled = nullptr;
  if constexpr (backward) {
    if (pools) pooled = const_cast<void*>(buffers.dy.data);
    if (!pools) whole.dy = buffers.dy.data;
    whole.result = buffers.dx.size > 0 ? buffers.dx.data : nullptr;
  } else {
    (pools ? pooled : whole.result) = buffers.y.data;
  }
  whole.in_place = whole.result == whole.x || whole.result == whole.dy;
  whole.keeps_d = backward && norm.activation.kind >= Activation::Kind::tanh &&
                  norm.dtype == dtype_of<W> && whole.result != nullptr && whole.result != whole.x;
  W ones[widest_vector];
  const W zeros[widest_vector] = {};
  if (plan.by_position) {
    std::fill_n(ones, widest_vector, 1);
    whole.gamma = by_position(buffers.gamma, ones, scratch.gamma);
    whole.beta = by_position(buffers.beta, zeros, scratch.beta);
  }
  Sweeper<W> call{plan, threads, family_of<W>(plan, isa), scratch.workspaces, whole};
  call.pool_loops = &loops_for<PoolLoops>(isa);
  call.pooled = pooled;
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
std::size_t most_scratch_bytes(const Norm& norm, int threads, bool backward, bool is_share = false,
                               const Pooling* pooling = nullptr) {
  std::size_t most = 0;
  for (int count = NormPlan{norm, threads, is_share}.threads; count > 0; --count)
    most = std::max(most, scratch_bytes(norm, {norm, count, is_share, pooling}, backward));
  return most;
}

template <class Buffers>
Status check_and_run(const Norm& norm, const Buffers& buffers, std::span<std::byte> scratch,
                     const Threads& threads, const Stage* stage = nullptr,
                     const Pooling* pooling = nullptr) {
  const NormPlan plan{norm, available(threads), stage != nullptr, pooling};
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

std::size_t pooled_scratch(const Norm& norm, const Pooling& pooling, int threads) noexcept {
  return most_scratch_bytes(norm, threads, true, false, &pooling);
}

Status run_pooled(const Norm& norm, const NormForward& buffers, const Pooling& pooling,
                  std::span<std::byte> scratch, const Threads& threads) noexcept {
  return check_and_run(norm, buffers, scratch, threads, nullptr, &pooling);
}

Status run_pooled(const Norm& norm, const NormBackward& buffers, const Pooling& pooling,
                  std::span<std::byte> scratch, const Threads& threads) noexcept {
  return check_and_run(norm, buffers, scratch, threads, nullptr, &pooling);
}

}  // namespace tare::kernels
