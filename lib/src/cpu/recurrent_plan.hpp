// Each thread takes whole sequences, so none waits for another between steps. It works through a
// chunk of steps at a time, in matrices of its own that stay in cache: only the state's product is
// made step by step, and the input's and the weights' gradients once for the chunk.
#pragma once

#include <vector>

#include "packed_weight.hpp"
#include "recurrent_loops.hpp"
#include "recurrent_passes.hpp"
#include "sequence_groups.hpp"
#include "tile_products.hpp"

namespace tare::raw {

/// The columns of a saved row, which begins with the gates.
struct SavedColumns {
  template <class W>
  explicit SavedColumns(const RecurrentProblem<W>& p) : kept{p.gates()} {
    const bool is_lstm = p.settings.cell == RecurrentCell::lstm;
    xhat = kept + (is_lstm ? 2 : p.settings.cell == RecurrentCell::gru ? 1 : 0) * p.width;
    rstd = xhat + 2 * p.gates() + (is_lstm ? p.width : 0);
    constexpr Index most_norms = 4;
    size = round_up(p.inputs[RecurrentInput::norm_weight_ih] != nullptr ? rstd + most_norms : xhat,
                    16);
    if (size > 64) size |= 16;  // rows that are a power of two apart would share cache sets
  }

  Index kept;
  Index xhat;  // of the input's projection, of the state's, and of the cell state
  Index rstd;
  Index size;
};

/// A run of columns that get a bias, or a layer norm and then a bias.
struct CellColumns {
  int norm_weight;
  int bias;
  Index first;
  Index count;
  Index xhat;  // in a saved row
  Index rstd;
};

/// Some of the gates' product with the input or the state.
template <class W>
struct CellProjection {
  CellColumns columns;
  int weight;
  Index depth;
  PackedWeight<W> packed;  // transposed for the forward pass
};

/// What the tasks of one pass share.
template <class W>
class RecurrentPlan {
  using Input = RecurrentInput;
  using Member = SequenceGroup::Member;

 public:
  RecurrentPlan(const RecurrentProblem<W>& problem, int task_count, bool is_forward,
                bool multiplies_input)
      : p{problem}, tasks{task_count}, groups{p.batch, p.steps, p.lengths, tasks} {
    const bool packs = groups.longest > 1 && p.rows > few_rows;
    Index rstd = saved.rstd;
    const auto add = [&](int side, Index first, Index count) {
      const Index depth = side == 0 ? p.features : p.width;
      const MatrixView<const W> weight{p.inputs[Input::weight_ih + side] + first * depth, depth};
      (side == 0 ? of_input : of_state)
          .push_back({{Input::norm_weight_ih + side, Input::bias_ih + side, first, count,
                       saved.xhat + side * p.gates() + first, rstd++},
                      Input::weight_ih + side,
                      depth,
                      is_forward ? PackedWeight<W>{weight.transposed(), depth, count, packs}
                                 : PackedWeight<W>{weight, count, depth,
                                                   packs && (side == 1 || multiplies_input)}});
    };
    // A GRU's last gate has a norm of its own, and may read another state.
    const bool is_gru = p.settings.cell == RecurrentCell::gru;
    for (const int side : {0, 1}) {
      add(side, 0, is_gru ? 2 * p.width : p.gates());
      if (is_gru) add(side, 2 * p.width, p.width);
    }
    of_cell = {
        Input::norm_weight_c, Input::norm_bias_c, 0, p.width, saved.xhat + 2 * p.gates(), rstd};
  }

  /// Calls `body(task)` on a thread for each.
  template <class Body>
  void run(Body body) const {
    run_tasks(
        tasks, [](void* run, int task) { (*static_cast<Body*>(run))(task); }, &body);
  }

  /// Calls `pass.run(group)` for each of a task's groups.
  template <class Pass>
  void run_groups(int task, Pass pass) const {
    for (Index i = task; i < std::ssize(groups.all); i += tasks) pass.run(groups.all[i]);
  }

  const W* part_of(int input, const CellColumns& columns) const {
    return p.inputs[input] != nullptr ? p.inputs[input] + columns.first : nullptr;
  }

  CellNorm<W> norm_of(const CellColumns& columns, Index rows, MatrixView<W> from) const {
    return {rows,
            columns.count,
            from.from(0, columns.xhat),
            from.from(0, columns.rstd),
            part_of(columns.norm_weight, columns),
            part_of(columns.bias, columns),
            p.settings.eps};
  }

  /// The row of x or y that a sequence reads at a step.
  Index position(const Member& member, Index step) const {
    return member.sequence * p.steps + (p.settings.reverse ? member.length - 1 - step : step);
  }

  /// A sequence's part of a chunk is too short for the CPU's own prefetching.
  void prefetch_next(const SequenceGroup& group, const Member& member, Index step, const W* array,
                     Index size) const {
    const Member* const next = &member + 1;
    if (&member == &group.members.back() || step >= next->length) return;
    for (Index i = 0; i < size; i += 64 / Index{sizeof(W)})
      __builtin_prefetch(array + position(*next, step) * size + i);
  }

  // Between arrays [batch, steps, size] and the rows of a chunk.
  void gather(const SequenceGroup& group, StepRange chunk, const W* from, Index size,
              MatrixView<W> to) const {
    group.for_each_row(chunk, [&](const Member& member, Index step, Index row) {
      prefetch_next(group, member, step, from, size);
      std::copy_n(from + position(member, step) * size, size, to.at(row));
    });
  }
  void scatter(const SequenceGroup& group, StepRange chunk, MatrixView<W> from, Index size,
               W* to) const {
    group.for_each_row(chunk, [&](const Member& member, Index step, Index row) {
      prefetch_next(group, member, step, to, size);
      std::copy_n(from.at(row), size, to + position(member, step) * size);
    });
  }
  void clear_padding(const SequenceGroup& group, Index size, W* to) const {
    for (const auto [n, length] : group.members)
      std::fill_n(to + (n * p.steps + length) * size, (p.steps - length) * size, W{0});
  }

  // Between states [batch, width] and a row for each member. One that is null is read as zeros.
  void read_state(const W* from, const Member& member, W* to) const {
    from != nullptr ? std::copy_n(from + member.sequence * p.width, p.width, to)
                    : std::fill_n(to, p.width, W{0});
  }
  void read_states(const SequenceGroup& group, const W* from, MatrixView<W> to) const {
    for (Index i = 0; i < std::ssize(group.members); ++i)
      read_state(from, group.members[i], to.at(i));
  }
  void write_states(const SequenceGroup& group, MatrixView<W> from, W* to) const {
    for (Index i = 0; to != nullptr && i < std::ssize(group.members); ++i)
      std::copy_n(from.at(i), p.width, to + group.members[i].sequence * p.width);
  }

  CellStep<W> step_of(Index rows, MatrixView<W> saved_rows) const {
    return {.rows = rows,
            .width = p.width,
            .is_relu = p.settings.cell == RecurrentCell::relu,
            .reset_after = p.settings.reset_after,
            .gates = saved_rows,
            .kept = saved_rows.from(0, saved.kept)};
  }

  const RecurrentProblem<W>& p;
  const int tasks;
  const SequenceGroups groups;
  const SavedColumns saved{p};
  const bool has_norms = p.inputs[Input::norm_weight_ih] != nullptr;
  const CellLoops<W>& cell = loops<CellLoops<W>>();
  std::vector<CellProjection<W>> of_input;
  std::vector<CellProjection<W>> of_state;
  CellColumns of_cell{};
};

}  // namespace tare::raw
