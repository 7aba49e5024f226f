#pragma once

#include <tare/tensor.hpp>

namespace tare {

/// The mean over the batch of -log(softmax(logits)) at each label, for logits [N, classes] and
/// integer labels [N]. Throws if the shapes disagree or a label is out of range.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);

/// The share, from 0 to 1, of rows whose largest logit is at the label. Throws likewise.
double accuracy(const Tensor& logits, const Tensor& labels);

}  // namespace tare
