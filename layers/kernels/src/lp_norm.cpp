#include "lib/isa.hpp"
#include "lp_loops.hpp"
#include "resources.hpp"

namespace tare::kernels {

Status run_pass(const LpNorm& norm, const Threads& threads) noexcept {
  const std::optional<Isa> isa = chosen_isa();
  if (!isa) return Status::no_instruction_set;
  const auto pass = loops_for<LpLoops>(*isa).pass;
  const int wanted = threads_for(norm.outer * norm.length * norm.inner, available(threads));

  // Rows make one band of neighbouring sets; columns make one for each outer index.
  const bool are_rows = norm.inner == 1;
  const Index bands = are_rows ? 1 : norm.outer;
  const Index sets = are_rows ? norm.outer : norm.inner;
  constexpr Index in_first_level_cache = 2048;
  const Index fitting = are_rows
                            ? in_first_level_cache / norm.length
                            : round_up(divide_up(sets, divide_up(wanted, bands)), widest_vector);
  const Index width = std::clamp<Index>(fitting, 1, most_lp_sets);
  const Index across = divide_up(sets, width);
  const Index tiles = bands * across;
  const int tasks = static_cast<int>(std::min<Index>(wanted, tiles));
  run_tasks(threads, tasks, [&](int task) {
    for (Index tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; ++tile) {
      const Index first = tile % across * width;
      pass(norm, are_rows ? first * norm.length : tile / across * norm.length * sets + first,
           std::min(width, sets - first));
    }
  });
  return Status::ok;
}

}  // namespace tare::kernels
