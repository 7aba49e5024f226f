#include "autograd/read_watch.hpp"

#include <algorithm>

#include "autograd/trace.hpp"

namespace tare {

void ReadWatch::add(std::span<const Tensor> tensors) {
  for (const Tensor& x : tensors) {
    if (x.size() > 0) dependent_.try_emplace(x.value().data(), x.value());
  }
}

void ReadWatch::before_record(const Op& op) {
  const auto depends = [&](const Tensor& x) { return dependent_.contains(x.value().data()); };
  if (std::ranges::any_of(op.inputs, depends)) add(op.outputs);
}

void ReadWatch::before_read(const Array& x, const char* call) {
  if (first_read_.empty() && dependent_.contains(x.data()))
    first_read_ = call + Place::here().text();
}

}  // namespace tare
