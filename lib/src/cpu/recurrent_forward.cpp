// A recurrent layer's forward pass.
#include "recurrent_plan.hpp"

namespace tare::raw {
namespace {

using Input = RecurrentInput;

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

}  // namespace

template <class W>
void recurrent_forward(const RecurrentProblem<W>& p, int tasks, RecurrentOutputPointers<W> outputs,
                       W* saved) {
  const RecurrentPlan<W> plan{p, tasks, true, true};
  plan.run([&](int task) { plan.run_groups(task, RecurrentForward<W>{plan, outputs, saved}); });
}

template void recurrent_forward(const RecurrentProblem<float>&, int, RecurrentOutputPointers<float>,
                                float*);
template void recurrent_forward(const RecurrentProblem<double>&, int,
                                RecurrentOutputPointers<double>, double*);

}  // namespace tare::raw
