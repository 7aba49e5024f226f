// Python's subscripts. `x[:, 2:8, -1]` is `x[{range(), range(2, 8), -1}]`, and an assignment to it
// is `x = index_put(x, {range(), range(2, 8), -1}, values)`.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <tare/tensor.hpp>
#include <utility>
#include <variant>
#include <vector>

namespace tare {

/// Python's `begin:end:step`, as `range` gives it.
struct IndexRange {
  std::optional<Index> begin{};
  std::optional<Index> end{};
  Index step = 1;
};

/// `:`, the whole of an axis.
constexpr IndexRange range() { return {}; }

/// `begin:end:step`, where `{}` leaves an end open: `range(2, {})` is `2:`, and `range({}, {}, -1)`
/// is `::-1`. Negative positions count from the end, and ones past either end stop there.
constexpr IndexRange range(std::optional<Index> begin, std::optional<Index> end, Index step = 1) {
  return {begin, end, step};
}

/// Floating positions do not compile.
template <class Begin = Index, class End = Index, class Step = Index>
requires(std::floating_point<Begin> || std::floating_point<End> ||
         std::floating_point<Step>) IndexRange range(Begin begin, End end, Step step = 1)
= delete;

/// The type of the two below.
enum class AxisMarker { ellipsis, new_axis };

/// `...`, all the axes that the other subscripts leave.
inline constexpr AxisMarker ellipsis = AxisMarker::ellipsis;

/// `None`, a new axis of size 1.
inline constexpr AxisMarker new_axis = AxisMarker::new_axis;

/// What stands between two commas of a subscript.
struct Subscript {
  /// One position, whose axis is dropped. A negative one counts from the end.
  template <std::integral T>
  requires(!std::same_as<T, bool>) Subscript(T position) : value{static_cast<Index>(position)} {}

  Subscript(IndexRange positions) : value{positions} {}
  Subscript(AxisMarker marker) : value{marker} {}

  /// Integer positions along one axis, or a boolean mask over as many axes as it has. Several such
  /// tensors broadcast together, and their shape replaces the axes that they index: in place if
  /// those are neighbours, and otherwise in front.
  Subscript(Tensor positions) : value{std::move(positions)} {}

  /// A list in braces does not compile: write `tensor({0, 1})`.
  template <std::size_t count>
  Subscript(const Index (&positions)[count]) = delete;

  std::variant<Index, IndexRange, AxisMarker, Tensor> value;
};

/// One subscript, or several in braces or in a vector. The axes after them are taken whole. Their
/// use throws if there are too many, a position is out of range, or a mask has another shape.
struct Subscripts {
  template <std::convertible_to<Subscript> T>
  Subscripts(const T& one) : list{Subscript{one}} {}
  Subscripts(std::initializer_list<Subscript> several) : list{several} {}
  Subscripts(std::vector<Subscript> several) : list{std::move(several)} {}

  /// Python's `x[[0, 1]]` is `x[tensor({0, 1})]`, and `x[{{0, 1}}]` does not compile.
  template <class = void>
  Subscripts(std::initializer_list<std::initializer_list<Index>> lists) = delete;

  std::vector<Subscript> list;
};

/// What `index_put` does with the values that were there.
struct IndexPutOptions {
  bool accumulate = false;  ///< Add to them, once for each time that a position is named.
};

/// A copy of x with `x[subscripts]` replaced by `values`, which broadcast to that part. Where a
/// position is named twice, the last value stays, and only it gets a gradient.
Tensor index_put(const Tensor& x, const Subscripts& subscripts, const Tensor& values,
                 const IndexPutOptions& options = {});
Tensor index_put(const Tensor& x, const Subscripts& subscripts, double value,
                 const IndexPutOptions& options = {});
template <detail::LongInteger T>
Tensor index_put(const Tensor& x, const Subscripts& subscripts, T value,
                 const IndexPutOptions& options = {}) {
  return detail::with_every_digit(
      x, value, [&](const auto& number) { return index_put(x, subscripts, number, options); });
}

}  // namespace tare
