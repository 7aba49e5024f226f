// A recurrent layer's loops over time. W is float or double.
#pragma once

#include "lib/recurrent.hpp"

namespace tare::raw {

/// By RecurrentInput. Null for one that is left out, or a gradient that is not wanted.
template <class T>
using RecurrentPointers = std::array<T*, RecurrentInput::lengths>;

template <class T>
struct RecurrentOutputPointers {
  T* y;
  T* h;
  T* c;
};

template <class W>
struct RecurrentProblem {
  RecurrentSettings settings;
  Index batch;
  Index steps;
  Index features;
  Index width;
  Index rows;  ///< The sum of the lengths.
  const Index* lengths;
  RecurrentPointers<const W> inputs;

  Index gates() const { return gates_of(settings.cell) * width; }
};

/// How many threads are worth giving sequences of their own.
template <class W>
int recurrent_tasks(const RecurrentProblem<W>& problem);

/// The elements that the backward pass needs for each of the rows.
template <class W>
Index saved_per_row(const RecurrentProblem<W>& problem);

/// `saved` may be null.
template <class W>
void recurrent_forward(const RecurrentProblem<W>& problem, int tasks,
                       RecurrentOutputPointers<W> outputs, W* saved);

/// With the forward pass's tasks.
template <class W>
void recurrent_backward(const RecurrentProblem<W>& problem, int tasks, const W* y, const W* saved,
                        RecurrentOutputPointers<const W> upstream,
                        const RecurrentPointers<W>& gradients);

}  // namespace tare::raw
