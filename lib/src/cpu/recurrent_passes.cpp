// Each thread takes whole sequences, so none waits for another between steps. It works through a
// chunk of steps at a time, in matrices of its own that stay in cache: only the state's product is
// made step by step, and the input's and the weights' gradients once for the chunk.
#include "recurrent_passes.hpp"

#include <vector>

#include "packed_weight.hpp"
#include "recurrent_loops.hpp"
#include "sequence_groups.hpp"
#include "tile_products.hpp"

namespace tare::raw {
namespace {

using Input = RecurrentInput;
using Member = SequenceGroup::Member;

// The columns of a saved row, which begins with the gates.
struct SavedColumns {
  template <class W>
  explicit SavedColumns(const RecurrentProblem<W>& p) : kept{p.gates()} {
    const bool is_lstm = p.settings.cell == RecurrentCell::lstm;
    xhat = kept + (is_lstm ? 2 : p.settings.cell == RecurrentCell::gru ? 1 : 0) * p.width;
    rstd = xhat + 2 * p.gates() + (is_lstm ? p.width : 0);
    constexpr Index most_norms = 4;
    size = round_up(p.inputs[Input::norm_weight_ih] != nullptr ? rstd + most_norms : xhat, 16);
    if (size > 64) size |= 16;  // rows that are a power of two apart would share cache sets
  }

  Index kept;
  Index xhat;  // of the input's projection, of the state's, and of the cell state
  Index rstd;
  Index size;
};

// A run of columns that get a bias, or a layer norm and then a bias.
struct CellColumns {
  int norm_weight;
  int bias;
  Index first;
  Index count;
  Index xhat;  // in a saved row
  Index rstd;
};

// Some of the gates' product with the input or the state.
template <class W>
struct CellProjection {
  CellColumns columns;
  int weight;
  Index depth;
  PackedWeight<W> packed;  // transposed for the forward pass
};

// What the tasks of one pass share.
template <class W>
class RecurrentPlan {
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

template <class W>
class RecurrentForward {
 public:
  RecurrentForward(const RecurrentPlan<W>& plan, RecurrentOutputPointers<W> outputs, W* saved)
      : plan_{plan}, outputs_{outputs}, saved_{saved, plan.saved.size} {}

  void run(const SequenceGroup& group) {
    plan_.read_states(group, p_.inputs[Input::h0], h_.view());
    plan_.read_states(group, p_.inputs[Input::c0], c_.view());
    for (const StepRange chunk : group.chunks) {
      const MatrixView<W> rows =
          saved_.data != nullptr ? saved_.from(group.first_rows[chunk.begin]) : unsaved_.view();
      plan_.gather(group, chunk, p_.inputs[Input::x], p_.features, x_.view());
      for (const CellProjection<W>& part : plan_.of_input)
        project(part, group.rows_in(chunk), x_.view(), rows, rows, true);
      for (Index step = chunk.begin; step < chunk.end; ++step) {
        const Index row = group.rows_in({chunk.begin, step});
        CellStep<W> s = plan_.step_of(group.rows_in({step, step + 1}), rows.from(row));
        s.u = u_.view();
        s.h = h_.view();
        s.c = c_.view();
        s.y = y_.view().from(row);
        advance(s);
      }
      plan_.scatter(group, chunk, y_.view(), p_.width, outputs_.y);
    }
    plan_.clear_padding(group, p_.width, outputs_.y);
    plan_.write_states(group, h_.view(), outputs_.h);
    plan_.write_states(group, c_.view(), outputs_.c);
  }

 private:
  void project(const CellProjection<W>& part, Index rows, MatrixView<W> from,
               MatrixView<W> saved_rows, MatrixView<W> to, bool is_cold = false) const {
    to = to.from(0, part.columns.first);
    const W* const bias = plan_.part_of(part.columns.bias, part.columns);
    if (!plan_.has_norms)
      return part.packed.multiply(rows, from.read_only(), to, {bias, 0}, is_cold);
    const CellNorm<W> norm = plan_.norm_of(part.columns, rows, saved_rows);
    part.packed.multiply(rows, from.read_only(), norm.xhat, {}, is_cold);
    plan_.cell.normalize(norm, norm.xhat, to);
  }

  void advance(CellStep<W>& s) const {
    const CellLoops<W>& cell = plan_.cell;
    project(plan_.of_state[0], s.rows, s.h, s.gates, s.u);
    if (p_.settings.cell == RecurrentCell::lstm) {
      cell.lstm_gates.forward(s);
      s.inner = plan_.has_norms ? s.u : s.c;  // the first gate's u has been used
      if (plan_.has_norms)
        cell.normalize(plan_.norm_of(plan_.of_cell, s.rows, s.gates), s.c, s.inner);
      cell.lstm_output.forward(s);
    } else if (p_.settings.cell == RecurrentCell::gru) {
      cell.gru_gates.forward(s);
      project(plan_.of_state[1], s.rows, s.reset_after ? s.h : s.kept, s.gates, s.u);
      cell.gru_output.forward(s);
    } else {
      cell.rnn.forward(s);
    }
  }

  const RecurrentPlan<W>& plan_;
  const RecurrentProblem<W>& p_ = plan_.p;
  RecurrentOutputPointers<W> outputs_;
  MatrixView<W> saved_;
  PaddedMatrix<W> unsaved_{saved_.data != nullptr ? 0 : plan_.groups.chunk_rows, plan_.saved.size};
  PaddedMatrix<W> x_{plan_.groups.chunk_rows, p_.features};
  PaddedMatrix<W> y_{plan_.groups.chunk_rows, p_.width};
  PaddedMatrix<W> u_{plan_.groups.members, p_.gates()};
  PaddedMatrix<W> h_{plan_.groups.members, p_.width};
  PaddedMatrix<W> c_{plan_.groups.members, p_.width};
};

// One task's terms of the weights' gradients. The first task's matrices are the results.
template <class W>
struct CellGradientSums {
  CellGradientSums() = default;
  CellGradientSums(const RecurrentProblem<W>& p, const RecurrentPointers<W>& gradients,
                   bool is_first) {
    for (int i = Input::weight_ih; i <= Input::norm_bias_c; ++i) {
      if (gradients[i] == nullptr) continue;
      if (i > Input::weight_hh) {
        vectors[i].resize(size_of(p, i) + widest_panel);
        continue;
      }
      if (!is_first) buffers[i] = allocate_buffer(size_of(p, i) * sizeof(W));
      matrices[i] = is_first ? gradients[i] : static_cast<W*>(buffers[i].get());
      std::fill_n(matrices[i], size_of(p, i), W{0});
    }
  }

  static Index size_of(const RecurrentProblem<W>& p, int input) {
    if (input >= Input::norm_weight_c) return p.width;
    return p.gates() * (input == Input::weight_ih   ? p.features
                        : input == Input::weight_hh ? p.width
                                                    : 1);
  }

  std::array<std::shared_ptr<void>, Input::weight_hh + 1> buffers;
  std::array<W*, Input::weight_hh + 1> matrices{};
  std::array<std::vector<double>, Input::norm_bias_c + 1> vectors;
};

template <class W>
class RecurrentBackward {
 public:
  RecurrentBackward(const RecurrentPlan<W>& plan, const W* y, const W* saved,
                    RecurrentOutputPointers<const W> upstream,
                    const RecurrentPointers<W>& gradients, CellGradientSums<W>& sums)
      : plan_{plan},
        y_{y},
        saved_{const_cast<W*>(saved), plan.saved.size},  // the backward phases only read it
        upstream_{upstream},
        gradients_{gradients},
        sums_{sums} {
    if (upstream.y == nullptr) dy_.clear();
  }

  void run(const SequenceGroup& group) {
    plan_.read_states(group, upstream_.h, dh_.view());
    plan_.read_states(group, upstream_.c, dc_.view());
    for (auto chunk = group.chunks.rbegin(); chunk != group.chunks.rend(); ++chunk) {
      const MatrixView<W> rows = saved_.from(group.first_rows[chunk->begin]);
      gather_outputs(group, *chunk);
      for (Index step = chunk->end - 1; step >= chunk->begin; --step) {
        const Index row = group.rows_in({chunk->begin, step});
        CellStep<W> s = plan_.step_of(group.rows_in({step, step + 1}), rows.from(row));
        s.u = du().from(row);
        s.h = dh_.view();
        s.c = dc_.view();
        s.y = dy_.view().from(row);
        s.inner = inner_.view();
        s.da = da_.view().from(row);
        s.h_before = h_before_.view().from(row);
        retreat(s);
      }
      finish(group, *chunk, rows);
    }
    if (gradients_[Input::x] != nullptr)
      plan_.clear_padding(group, p_.features, gradients_[Input::x]);
    plan_.write_states(group, dh_.view(), gradients_[Input::h0]);
    plan_.write_states(group, dc_.view(), gradients_[Input::c0]);
  }

 private:
  MatrixView<W> du() const { return has_own_du_ ? du_.view() : da_.view(); }

  void gather_outputs(const SequenceGroup& group, StepRange chunk) const {
    if (upstream_.y != nullptr) plan_.gather(group, chunk, upstream_.y, p_.width, dy_.view());
    group.for_each_row(chunk, [&](const Member& member, Index step, Index row) {
      W* const to = h_before_.view().at(row);
      if (step == 0) return plan_.read_state(p_.inputs[Input::h0], member, to);
      plan_.prefetch_next(group, member, step - 1, y_, p_.width);
      std::copy_n(y_ + plan_.position(member, step - 1) * p_.width, p_.width, to);
    });
  }

  // Takes a gradient back through the bias and any norm, in place.
  MatrixView<const W> before_bias(const CellColumns& columns, Index rows, MatrixView<W> saved_rows,
                                  MatrixView<W> d) const {
    d = d.from(0, columns.first);
    const auto add = [&](std::vector<double>& totals, MatrixView<W> factor) {
      if (!totals.empty())
        plan_.cell.add_column_sums(d, factor, rows, columns.count, &totals[columns.first]);
    };
    add(sums_.vectors[columns.bias], {});
    if (!plan_.has_norms) return d.read_only();
    const CellNorm<W> norm = plan_.norm_of(columns, rows, saved_rows);
    add(sums_.vectors[columns.norm_weight], norm.xhat);
    plan_.cell.normalize_backward(norm, d);
    return d.read_only();
  }

  void retreat(const CellStep<W>& s) const {
    const CellLoops<W>& cell = plan_.cell;
    const auto to_state = [&](const CellProjection<W>& part, MatrixView<W> to, bool adds) {
      part.packed.multiply(s.rows, before_bias(part.columns, s.rows, s.gates, s.u), to,
                           adds ? to.read_only() : MatrixView<const W>{});
    };
    if (p_.settings.cell == RecurrentCell::lstm) {
      cell.lstm_output.backward(s);
      before_bias(plan_.of_cell, s.rows, s.gates, s.inner);
      cell.lstm_gates.backward(s);
    } else if (is_gru_) {
      cell.gru_output.backward(s);
      to_state(plan_.of_state[1], s.reset_after ? s.h : s.inner, s.reset_after);
      cell.gru_gates.backward(s);
    } else {
      cell.rnn.backward(s);
    }
    to_state(plan_.of_state[0], s.h, is_gru_);
  }

  // The gradients that no earlier step waits for.
  void finish(const SequenceGroup& group, StepRange chunk, MatrixView<W> saved_rows) const {
    const Index rows = group.rows_in(chunk);
    const auto add_to_weight = [&](const CellProjection<W>& part, MatrixView<W> d,
                                   MatrixView<W> read) {
      if (sums_.matrices[part.weight] == nullptr) return;
      const Index first = part.columns.first;
      const MatrixView<W> sum{sums_.matrices[part.weight] + first * part.depth, part.depth};
      const PackedWeight<W> packed{read.read_only(), rows, part.depth,
                                   std::min(rows, part.depth) > few_rows};
      packed.multiply(part.columns.count, d.from(0, first).read_only().transposed(), sum,
                      sum.read_only(), true);
    };
    for (const CellProjection<W>& part : plan_.of_state) {
      const bool reads_reset = part.columns.first > 0 && !p_.settings.reset_after;
      add_to_weight(part, du(),
                    reads_reset ? saved_rows.from(0, plan_.saved.kept) : h_before_.view());
    }
    if (sums_.matrices[Input::weight_ih] != nullptr)
      plan_.gather(group, chunk, p_.inputs[Input::x], p_.features, x_.view());
    for (const CellProjection<W>& part : plan_.of_input) {
      before_bias(part.columns, rows, saved_rows, da_.view());
      add_to_weight(part, da_.view(), x_.view());
    }
    if (gradients_[Input::x] == nullptr) return;
    for (const CellProjection<W>& part : plan_.of_input) {  // dx takes the place of x
      const Index first = part.columns.first;
      part.packed.multiply(rows, da_.read_only().from(0, first), x_.view(),
                           first > 0 ? x_.read_only() : MatrixView<const W>{});
    }
    plan_.scatter(group, chunk, x_.view(), p_.features, gradients_[Input::x]);
  }

  const RecurrentPlan<W>& plan_;
  const RecurrentProblem<W>& p_ = plan_.p;
  const W* y_;
  MatrixView<W> saved_;
  RecurrentOutputPointers<const W> upstream_;
  const RecurrentPointers<W>& gradients_;
  CellGradientSums<W>& sums_;
  bool is_gru_ = p_.settings.cell == RecurrentCell::gru;
  bool has_own_du_ = is_gru_ || plan_.has_norms;  // else it equals da
  PaddedMatrix<W> da_{plan_.groups.chunk_rows, p_.gates()};
  PaddedMatrix<W> du_{has_own_du_ ? plan_.groups.chunk_rows : 0, p_.gates()};
  PaddedMatrix<W> x_{plan_.groups.chunk_rows, p_.features};
  PaddedMatrix<W> dy_{plan_.groups.chunk_rows, p_.width};
  PaddedMatrix<W> h_before_{plan_.groups.chunk_rows, p_.width};
  PaddedMatrix<W> dh_{plan_.groups.members, p_.width};
  PaddedMatrix<W> dc_{plan_.groups.members, p_.width};
  PaddedMatrix<W> inner_{plan_.groups.members, p_.width};
};

template <class W, class Pass>
void run_groups(const RecurrentPlan<W>& plan, int task, Pass pass) {
  for (Index i = task; i < std::ssize(plan.groups.all); i += plan.tasks)
    pass.run(plan.groups.all[i]);
}

// In the order of the tasks, so that the result does not depend on timing.
template <class W>
void add_up(const RecurrentProblem<W>& p, const std::vector<CellGradientSums<W>>& sums,
            const RecurrentPointers<W>& gradients) {
  for (int i = Input::weight_ih; i <= Input::norm_bias_c; ++i) {
    W* const to = gradients[i];
    if (to == nullptr) continue;
    const Index size = CellGradientSums<W>::size_of(p, i);
    if (i <= Input::weight_hh) {
      parallel_for(size, std::ssize(sums) - 1, [&](Index begin, Index end) {
        for (std::size_t task = 1; task < sums.size(); ++task)
          std::transform(to + begin, to + end, sums[task].matrices[i] + begin, to + begin,
                         std::plus{});
      });
      continue;
    }
    for (Index j = 0; j < size; ++j) {
      double total = 0;
      for (const auto& part : sums) total += part.vectors[i][j];
      to[j] = static_cast<W>(total);
    }
  }
}

}  // namespace

template <class W>
int recurrent_tasks(const RecurrentProblem<W>& p) {
  const Index threads = num_threads();
  // A few sequences do not repay reading weights that overflow a core's cache. Threads then share
  // the columns of each product instead.
  constexpr Index cached_weights = (512 << 10) / sizeof(W);
  if (p.gates() * p.width > cached_weights && p.batch < few_rows * threads) return 1;
  const Index depth = p.features + p.width;
  const double work = static_cast<double>(p.rows) * static_cast<double>(p.gates()) *
                      static_cast<double>(depth + 64) / 32 / elements_per_thread;
  // Each task has gradients of the weights to clear and to add, which its rows must repay.
  const Index most = std::min({threads, p.batch, 8 * p.rows / depth});
  return static_cast<int>(std::max(std::min(work, static_cast<double>(most)), 1.0));
}

template <class W>
Index saved_per_row(const RecurrentProblem<W>& p) {
  return SavedColumns{p}.size;
}

template <class W>
void recurrent_forward(const RecurrentProblem<W>& p, int tasks, RecurrentOutputPointers<W> outputs,
                       W* saved) {
  const RecurrentPlan<W> plan{p, tasks, true, true};
  plan.run([&](int task) { run_groups(plan, task, RecurrentForward<W>{plan, outputs, saved}); });
}

template <class W>
void recurrent_backward(const RecurrentProblem<W>& p, int tasks, const W* y, const W* saved,
                        RecurrentOutputPointers<const W> upstream,
                        const RecurrentPointers<W>& gradients) {
  const RecurrentPlan<W> plan{p, tasks, false, gradients[Input::x] != nullptr};
  std::vector<CellGradientSums<W>> sums(tasks);
  plan.run([&](int task) {
    sums[task] = {p, gradients, task == 0};
    run_groups(plan, task, RecurrentBackward<W>{plan, y, saved, upstream, gradients, sums[task]});
  });
  add_up(p, sums, gradients);
}

template int recurrent_tasks(const RecurrentProblem<float>&);
template int recurrent_tasks(const RecurrentProblem<double>&);
template Index saved_per_row(const RecurrentProblem<float>&);
template Index saved_per_row(const RecurrentProblem<double>&);
template void recurrent_forward(const RecurrentProblem<float>&, int, RecurrentOutputPointers<float>,
                                float*);
template void recurrent_forward(const RecurrentProblem<double>&, int,
                                RecurrentOutputPointers<double>, double*);
template void recurrent_backward(const RecurrentProblem<float>&, int, const float*, const float*,
                                 RecurrentOutputPointers<const float>,
                                 const RecurrentPointers<float>&);
template void recurrent_backward(const RecurrentProblem<double>&, int, const double*, const double*,
                                 RecurrentOutputPointers<const double>,
                                 const RecurrentPointers<double>&);

}  // namespace tare::raw
