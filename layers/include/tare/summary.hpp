#pragma once

#include <iosfwd>
#include <tare/module.hpp>

namespace tare {

/// Runs the model once in eval mode, and prints each layer's path, type, output shape and number of
/// weights, and the totals. It marks tied weights, and trainable ones that `visit` leaves out.
/// No other thread may use the model meanwhile.
void summary(const Layer& model, const Tensor& example, std::ostream& out);

/// The same on standard output, for zeros of `shape` with its batch axis. They are integers if the
/// model's first weight is an Embedding's; for any other input, pass an example.
void summary(const Layer& model, const Shape& shape);

}  // namespace tare
