#include "autograd/read_watch.hpp"

#include <algorithm>
#include <utility>

#include "recording.hpp"

namespace tare {

ReadWatch::ReadWatch(const Tensors& inputs) {
  add(inputs);
  outer_ = std::exchange(LiveTapes::here().read_watch, this);
}

ReadWatch::~ReadWatch() { LiveTapes::here().read_watch = outer_; }

void ReadWatch::add(std::span<const Tensor> tensors) {
  for (const Tensor& x : tensors) {
    if (x.size() > 0) dependent_.try_emplace(x.value().data(), x.value());
  }
}

void ReadWatch::note_op(std::span<const Tensor> outputs, std::span<const Tensor> inputs) {
  const auto depends = [&](const Tensor& x) { return dependent_.contains(x.value().data()); };
  if (std::any_of(inputs.begin(), inputs.end(), depends)) add(outputs);
}

void ReadWatch::note_read(const Array& x, const char* how) {
  if (first_read_.empty() && dependent_.contains(x.data()))
    first_read_ = how + Place::here().text();
}

const Array& Tensor::read(const char* how) const {
  const LiveTapes& live = LiveTapes::here();
  if (live.read_watch != nullptr) live.read_watch->note_read(value_, how);
  if (live.rule != nullptr) live.rule->note_elements_read(*this);
  return value_;
}

}  // namespace tare
