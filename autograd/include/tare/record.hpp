// Defining an op. The built-in ones use the same call.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <tare/tensor.hpp>
#include <variant>
#include <vector>

namespace tare {

/// A setting of an op, shown when a tape is printed.
struct Attribute {
  std::string name;
  std::variant<bool, Index, double, std::string, Shape> value;

  /// The value as `tare eval --set` reads it. A double keeps every digit that it needs.
  std::string text() const;
};

/// A list of attributes.
using Attributes = std::vector<Attribute>;

/// What the tape keeps for a rule. Shapes and dtypes are always kept.
enum class Saves { nothing, inputs, output, both };

/// What a backward rule can ask. Each call throws if there is no such input or output.
class Backward {
 public:
  /// The gradient that arrives for an output; by default, zeros for one that was not used.
  const Tensor& dy(int output = 0) const;

  /// Throws if the op did not save it.
  const Tensor& input(int i) const;
  const Tensor& output(int i = 0) const;

  const Shape& input_shape(int i) const;
  DType input_dtype(int i) const;

  /// Whether anybody wants the gradient of input `i`.
  bool needs(int i) const;

 private:
  friend struct RuleCall;
  explicit Backward(const struct RuleCall& call) : call_{call} {}

  const struct RuleCall& call_;
};

/// Gives one gradient for each input, with its shape and dtype, or `Tensor{}` to skip one. Written
/// in Tensor ops on what `Backward` gives, it can itself be differentiated. Without a `definition`,
/// a higher derivative throws if the rule reads raw values, or uses one that it captured from the
/// forward pass other than through `stop_gradient`.
using Rule = std::function<Tensors(const Backward&)>;

/// The optional parts of an op.
struct RecordOptions {
  Attributes attributes{};
  Saves saves = Saves::both;

  /// For an op with one output whose rule is a hand-written kernel: the same function in ordinary
  /// ops. First derivatives come from the rule, higher ones from this. The inputs must be saved.
  std::function<Tensor(const Tensors&)> definition{};

  /// If false, the dy of an output that was not used is `Tensor{}`, and no zeros are made for it.
  bool fills_unused_dy = true;
};

/// Makes `value` the result of the op `name`, on every live tape that knows one of the inputs.
Tensor record(std::string_view name, Array value, const Tensors& inputs, Rule rule,
              RecordOptions options = {});
Tensor record(std::string_view name, Array value, std::initializer_list<Tensor> inputs, Rule rule,
              RecordOptions options = {});

/// The same for an op with several outputs.
Tensors record(std::string_view name, const std::vector<Array>& values, const Tensors& inputs,
               Rule rule, RecordOptions options = {});

}  // namespace tare
