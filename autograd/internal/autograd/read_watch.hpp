// Noticing when C++ code reads a value that depends on some inputs, which a trace cannot follow.
#pragma once

#include <span>
#include <string>
#include <tare/tensor.hpp>
#include <unordered_map>

namespace tare {

/// Watches this thread while it lives, also under `NoRecord` and through `stop_gradient`.
class ReadWatch {
 public:
  explicit ReadWatch(const Tensors& inputs);
  ReadWatch(const ReadWatch&) = delete;
  ReadWatch& operator=(const ReadWatch&) = delete;
  ~ReadWatch();

  /// Such as "item(), in layer 2"; empty if there was none.
  const std::string& first_read() const { return first_read_; }

  void note_op(std::span<const Tensor> outputs, std::span<const Tensor> inputs);
  void note_read(const Array& x, const char* how);

 private:
  void add(std::span<const Tensor> tensors);

  ReadWatch* outer_;
  std::unordered_map<const void*, Array> dependent_;  // kept, so that no other gets the address
  std::string first_read_;
};

}  // namespace tare
