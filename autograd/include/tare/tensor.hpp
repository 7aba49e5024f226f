#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <tare/array.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace tare {

struct Subscripts;

/// An Array, and the identity by which the live tapes know it. It never changes, and a copy is
/// cheap. `Tensor{}` stands for an input or a gradient that is left out.
class Tensor {
 public:
  Tensor() = default;

  /// A constant: no tape knows it.
  Tensor(Array value) : value_{std::move(value)} {}

  /// Only a variable can be assigned to, so `x[i] = v` does not compile: see `index_put`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;

  /// The values, without the identity.
  const Array& value() const {
    if (is_saved_) note_value();
    return value_;
  }

  /// These are as Array's.
  bool defined() const { return value_.defined(); }
  const Shape& shape() const { return value_.shape(); }
  DType dtype() const { return value_.dtype(); }
  int rank() const { return value_.rank(); }
  Index size() const { return value_.size(); }
  double item() const { return read("item()").item(); }
  template <Number T>
  std::vector<T> to_vector() const {
    return read("to_vector()").to_vector<T>();
  }

  template <Element T>
  std::span<const T> span() const& {
    return read("span()").span<T>();
  }
  template <Element T>
  std::span<const T> span() const&& = delete;
  template <class Values>
  void copy_to(Values&& values) const {
    read("copy_to()").copy_to(values);
  }

  /// Differentiable, and free. One size may be -1. Throws if the counts differ.
  Tensor reshape(const Shape& shape) const;

  /// Converted to `dtype`; differentiable between floating ones.
  Tensor to(DType dtype) const;

  /// A copy of a part, chosen as in PyTorch: `x[i]`, `x[mask]`, `x[{range(), range(2, 8), -1}]`.
  /// Differentiable. <tare/subscripts.hpp> has the rules.
  Tensor operator[](const Subscripts& subscripts) const;

 private:
  friend struct Identity;

  // What `make` returns is built in place.
  template <class Make>
  Tensor(std::in_place_t /*tag*/, const Make& make) : value_{make()} {}

  // They tell `onnx::save`, or a tape around a backward rule, that the values leave the ops.
  const Array& read(const char* how) const;
  void note_value() const;

  Array value_;
  std::uint64_t id_ = 0;
  std::shared_ptr<const struct Lineage> lineage_;
  bool is_saved_ = false;  // for a backward rule
};

/// A list of tensors.
using Tensors = std::vector<Tensor>;

/// A copy of the values. Doubles make f64, floats f32 and integers i64. Without a shape it has one
/// axis, or two from nested lists. Throws if the values do not fill the shape.
template <Numbers Values>
Tensor tensor(const Values& values, const Shape& shape) {
  return Array{values, shape};
}
template <Numbers Values>
Tensor tensor(const Values& values) {
  return Array{values, {std::size(values)}};
}
template <Number T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape) {
  return Array{values, shape};
}
template <Number T>
Tensor tensor(std::initializer_list<T> values) {
  return Array{values, {values.size()}};
}
template <Number T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows) {
  std::vector<T> values;
  for (const auto& row : rows) {
    if (row.size() != rows.begin()->size()) {
      throw Error{"tensor: a row of " + std::to_string(row.size()) + " values follows one of " +
                  std::to_string(rows.begin()->size())};
    }
    values.insert(values.end(), row);
  }
  return Array{values, {rows.size(), rows.size() == 0 ? 0 : rows.begin()->size()}};
}

/// One value with no axes; its type gives the dtype as for `tensor`.
template <Number T>
Tensor scalar(T value) {
  return tensor({value}, {});
}

/// The same value everywhere.
Tensor full(const Shape& shape, double value, DType dtype = DType::f32);
Tensor zeros(const Shape& shape, DType dtype = DType::f32);
Tensor ones(const Shape& shape, DType dtype = DType::f32);

namespace detail {
Tensor arange_of(Index begin, Index end, Index step, DType dtype);
Tensor arange_of(double begin, double end, double step, DType dtype);
Tensor arange_of(double end, DType dtype);

// An integer of which a double may not hold every digit.
template <class T>
concept LongInteger = std::integral<T> && sizeof(T) == sizeof(Index);

// What `use` gives for the number: as an i64 scalar if x is i64, and else as a double.
template <class Use>
Tensor with_every_digit(const Tensor& x, LongInteger auto number, const Use& use) {
  return x.dtype() == DType::i64 ? use(scalar(number)) : use(static_cast<double>(number));
}
}  // namespace detail

/// 0 to `count - 1`.
Tensor arange(Index count, DType dtype = DType::i64);

/// The whole numbers from 0 to before `end`: 2.5 gives 0, 1 and 2.
template <std::floating_point End>
Tensor arange(End end, DType dtype = DType::i64) {
  return detail::arange_of(static_cast<double>(end), dtype);
}

/// From `begin` to before `end`, `step` apart. By default integers give i64, and other numbers f32.
/// Throws if the step is 0 or leads away from the end.
template <Number Begin, Number End, Number Step = int>
Tensor arange(Begin begin, End end, Step step = 1, std::optional<DType> dtype = {}) {
  constexpr bool are_integers = std::integral<Begin> && std::integral<End> && std::integral<Step>;
  using T = std::conditional_t<are_integers, Index, double>;
  return detail::arange_of(static_cast<T>(begin), static_cast<T>(end), static_cast<T>(step),
                           dtype.value_or(are_integers ? DType::i64 : DType::f32));
}
template <Number Begin, Number End>
Tensor arange(Begin begin, End end, DType dtype) {
  return arange(begin, end, 1, dtype);
}

/// `count` evenly spaced values, of which the first is `begin` and the last `end`.
Tensor linspace(double begin, double end, Index count, DType dtype = DType::f32);

/// A matrix with ones on the diagonal, and zeros elsewhere.
Tensor eye(Index size, DType dtype = DType::f32);
Tensor eye(Index rows, Index columns, DType dtype = DType::f32);

/// The same values as a constant, through which no gradient flows.
Tensor stop_gradient(const Tensor& x);

/// Prints the values, as for an Array.
std::ostream& operator<<(std::ostream& out, const Tensor& x);

}  // namespace tare
