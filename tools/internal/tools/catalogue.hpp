// The table of differentiable ops, which drives the gradient tests and the command.
#pragma once

#include <functional>
#include <optional>
#include <tare/check.hpp>
#include <tare/generator.hpp>

#include "tools/settings.hpp"

namespace tare {

/// Inputs or outputs by name. The result of an op is "y".
struct Named : std::map<std::string, Tensor, std::less<>> {
  using map::map;

  /// `Tensor{}` for one that is absent.
  Tensor operator()(std::string_view name) const {
    const auto found = find(name);
    return found == end() ? Tensor{} : found->second;
  }
};

enum class Role {
  required,
  optional,
  constant,  ///< Required, and has no gradient.
  optional_constant,
};

struct InputSpec {
  std::string_view name;
  Role role = Role::required;
};

/// What a sample input holds. The last two are well-conditioned square matrices.
enum class Fill {
  normal,
  positive,
  indices,
  mask,
  lengths,
  below_one,
  above_one,
  near_identity,
  positive_definite
};

struct SampleInput {
  std::string_view name;
  Shape shape;
  Fill fill = Fill::normal;
  Index bound = 3;  ///< Indices are below it. Lengths go down from it, one at a time.
};

struct Sample {
  std::vector<SampleInput> inputs;
  std::vector<std::string> settings{};

  /// The inputs, the same on every call. Floating ones hold values that f32 holds exactly.
  Named draw(DType dtype, std::uint64_t seed = 1) const;
};

/// What an op adds up, or picks from.
enum class Terms { values, squares, exponentials, greatest, least, times_output };

/// The sets of x's elements that an op reduces. `tare sample` makes their last terms count.
struct Reduced {
  Terms terms;
  Axes axes;                    ///< Of x. None stands for all.
  std::optional<Shape> view{};  ///< The shape that x has for those axes, if not its own.
  Terms terms_of_dy = terms;    ///< In the backward pass.
};

/// How an op's samples of any size are made. Each part may be left out.
struct Sizing {
  /// Of x, with the channels second. No size is a multiple of a vector's or a block's.
  Shape usual{3, 1027};

  /// The attributes that go with x. By default, those of the op's first sample.
  std::function<std::vector<std::string>(const Shape& x)> settings{};

  /// x and the other inputs. By default, those of the first sample, each with x's shape.
  std::function<std::vector<SampleInput>(const Shape& x, const Settings&)> inputs{};
};

struct HonestKernel;
struct KernelCase;

struct Op {
  std::string_view name;
  std::vector<InputSpec> inputs;
  std::vector<AttributeSpec> attributes;
  std::function<Named(const Named&, const Settings&)> call;
  std::vector<Sample> samples;  ///< Small enough to check every derivative to third order.

  // What `tare sample` and `tare compare` need to know. Most ops leave these out.
  std::function<std::optional<Reduced>(const Settings&, const Shape& x)> reduced{};
  HonestKernel (*honest_kernel)(const KernelCase&) = nullptr;

  /// A differentiable result beside y, whose gradient may be given as "d" and its name.
  std::string_view second_result{};

  Sizing sizing{};

  Op sized(Sizing rule) && {
    sizing = std::move(rule);
    return std::move(*this);
  }
  Op reducing(decltype(reduced) sets) && {
    reduced = std::move(sets);
    return std::move(*this);
  }
  Op rounding_as(decltype(honest_kernel) kernel) && {
    honest_kernel = kernel;
    return std::move(*this);
  }

  Settings settings(const std::vector<std::string>& words) const {
    return {name, attributes, words};
  }

  /// Such as "x gamma?; eps=1e-05 groups": the inputs, then the attributes with their defaults.
  std::string signature() const;

  /// Whether a tensor of that name would be one of its results or gradients.
  bool is_output(std::string_view tensor) const;

  /// Whether it would be the gradient that arrives for a result, such as dy.
  bool is_upstream(std::string_view tensor) const;

  /// The names of those of `given` that have a gradient.
  std::vector<std::string> differentiable(const Named& given) const;
};

/// The axes from `first` to before `end`.
Axes axes_from(int first, int end);

/// In the order of their names.
const std::vector<Op>& catalogue();

/// Throws if there is none of that name.
const Op& find_op(std::string_view name);

/// A shape of x that spans several of a kernel's blocks and ends in a tail.
Shape usual_shape(const Op& op, const Settings& settings);

/// The attributes that a sample has unless others are given, for an op that is not a norm.
std::vector<std::string> sample_settings(const Op& op, const Shape& x);

/// x and the other inputs that fit it, for such an op.
std::vector<SampleInput> sample_inputs(const Op& op, const Shape& x, const Settings& settings);

/// The op's outputs; given "dy", also the gradient "dNAME" of each input. Tensors with an output's
/// name are ignored, and any other that is not an input is refused.
Named evaluate_op(const Op& op, const Named& tensors, const Settings& settings);

/// Checks derivatives 1 to `order` on each sample, and the first on one of the usual shape. It
/// stops at one that does not pass.
GradientCheck check_op(const Op& op, int order);

}  // namespace tare
