#include "block_rows.hpp"
#include "elementwise_loops.hpp"
#include "pack.hpp"

namespace tare::simd {
namespace {

using functions::Binary, functions::Comparison;
using raw::Block;

template <std::size_t i = 0, class Body>
void with_function(Binary function, DType dtype, const Body& body) {
  if constexpr (i < std::tuple_size_v<functions::OfTwo>) {
    if (static_cast<std::size_t>(function) != i) return with_function<i + 1>(function, dtype, body);
    with_floating(dtype, [&]<class T>(T) {
      using P = Pack<Work<T>>;
      body(T{}, [](auto a, auto b) {
        return std::tuple_element_t<i, functions::OfTwo>::value(P::of(a), P::of(b)).v;
      });
    });
  }
}

// A row's tail is stored as a whole vector where the rows that follow will overwrite the excess:
// a masked store can cost as much as a dozen whole ones.
template <class T, bool a_repeats, bool b_repeats, class Function>
void combine(const Block& block, Function function) {
  using W = Work<T>;
  const Index length = block.columns.size;
  const Index row_bytes = length * static_cast<Index>(sizeof(T));
  const bool rows_follow = block.rows.strides[0] == row_bytes;
  const bool planes_follow = rows_follow && block.planes.strides[0] == block.rows.size * row_bytes;
  const Index run = (rows_follow ? block.rows.size : 1) * (planes_follow ? block.planes.size : 1);
  Index room = 0;
  for_each_row<3>(block, [&](auto* at) {
    T* const y = reinterpret_cast<T*>(at[0]);
    const T* const a = reinterpret_cast<const T*>(at[1]);
    const T* const b = reinterpret_cast<const T*>(at[2]);
    const Vec<W> first_a(static_cast<W>(*a));
    const Vec<W> first_b(static_cast<W>(*b));
    if (room == 0) room = run * length;
    for_each_vector<W>(length, [&]<class Extent>(Index i, Extent extent) {
      const Vec<W> value = function(a_repeats ? first_a : load(a + i, extent),
                                    b_repeats ? first_b : load(b + i, extent));
      if (std::is_same_v<Extent, Tail> && i + lanes<W> <= room) return store(y + i, value, Whole{});
      store(y + i, value, extent);
    });
    room -= length;
  });
}

[[gnu::flatten]] void floating(Binary function, DType dtype, const Block& block) {
  with_function(function, dtype, [&]<class T>(T, auto f) {
    if (block.columns.strides[1] == 0) return combine<T, true, false>(block, f);
    block.columns.strides[2] == 0 ? combine<T, false, true>(block, f)
                                  : combine<T, false, false>(block, f);
  });
}

[[gnu::flatten]] void dense(Binary function, DType dtype, const void* left, const void* right,
                            void* result, Index count) {
  with_function(function, dtype, [=]<class T>(T, auto f) {
    using W = Work<T>;
    const T* const a = static_cast<const T*>(left);
    const T* const b = static_cast<const T*>(right);
    T* const y = static_cast<T*>(result);
    if (count == 1) {
      W values[lanes<W>];
      store_lanes(values, f(Vec<W>(static_cast<W>(*a)), Vec<W>(static_cast<W>(*b))));
      *y = T(values[0]);
      return;
    }
    cover_with_vectors<W>(count, true, [=](Index i, auto extent) {
      store(y + i, f(load(a + i, extent), load(b + i, extent)), extent);
    });
  });
}

[[gnu::flatten]] void between_bounds(DType dtype, const Block& block) {
  const raw::Loop columns = block.columns;
  with_floating(dtype, [&]<class T>(T) {
    using W = Work<T>;
    for_each_row<4>(block, [&](auto* at) {
      const auto reader = [&](int operand) {
        const T* const row = reinterpret_cast<const T*>(at[operand]);
        return [row, first = Vec<W>(static_cast<W>(*row)), repeats = columns.strides[operand] == 0](
                   Index i, auto extent) {
          return Pack<W>::of(repeats ? first : load(row + i, extent));
        };
      };
      T* const y = reinterpret_cast<T*>(at[0]);
      for_each_vector<W>(columns.size, [y, x = reader(1), low = reader(2), high = reader(3)](
                                           Index i, auto extent) {
        const auto raised = functions::Maximum::value(x(i, extent), low(i, extent));
        store(y + i, functions::Minimum::value(raised, high(i, extent)).v, extent);
      });
    });
  });
}

constexpr Index chunk = 256;

// An input as dense chunks, so that one plain loop serves a repeated element too.
template <class T>
class Chunks {
 public:
  Chunks(const Block& block, int operand)
      : repeats_{block.columns.strides[operand] == 0},
        length_{block.columns.size < chunk ? block.columns.size : chunk} {}

  const T* at(const std::byte* row, Index column) {
    const T* const values = reinterpret_cast<const T*>(row);
    if (!repeats_) return values + column;
    if (values != held_) {
      const T value = *values;
      for (Index i = 0; i < length_; ++i) copies_[i] = value;
      held_ = values;
    }
    return copies_;
  }

 private:
  bool repeats_;
  Index length_;
  const T* held_ = nullptr;
  T copies_[chunk];
};

// Calls `body(y, count, a, b)`, with the chunks of operands 1 and 2.
template <class Result, class T, class Body>
void for_each_chunk(const Block& block, const Body& body) {
  Chunks<T> a{block, 1};
  Chunks<T> b{block, 2};
  for_each_row<3>(block, [&, length = block.columns.size](auto* at) {
    for (Index i = 0; i < length; i += chunk) {
      body(reinterpret_cast<Result*>(at[0]) + i, length - i < chunk ? length - i : chunk,
           a.at(at[1], i), b.at(at[2], i));
    }
  });
}

template <class Result, class T, class Function>
void map_chunks(const Block& block, Function function) {
  for_each_chunk<Result, T>(block, [=](Result* __restrict y, Index count, const T* a, const T* b) {
    for (Index i = 0; i < count; ++i) y[i] = function(a[i], b[i]);
  });
}

template <class T>
void extreme_as(Binary function, const Block& block) {
  if (function == Binary::minimum)
    return map_chunks<T, T>(block, [](T a, T b) { return b < a ? b : a; });
  map_chunks<T, T>(block, [](T a, T b) { return b > a ? b : a; });
}

[[gnu::flatten]] void integer(Binary function, DType dtype, const Block& block) {
  if (dtype != DType::i64) return extreme_as<std::uint8_t>(function, block);
  if (function > Binary::mul) return extreme_as<std::int64_t>(function, block);
  using T = std::uint64_t;
  map_chunks<T, T>(block, [=](T a, T b) {
    return function == Binary::add ? a + b : function == Binary::sub ? a - b : a * b;
  });
}

template <class T>
void compare_as(Comparison comparison, const Block& block) {
  if (comparison == Comparison::less)
    return map_chunks<std::uint8_t, T>(block, [](T a, T b) { return a < b; });
  if (comparison == Comparison::less_equal)
    return map_chunks<std::uint8_t, T>(block, [](T a, T b) { return a <= b; });
  const std::uint8_t negation = comparison == Comparison::not_equal ? 1 : 0;
  map_chunks<std::uint8_t, T>(block, [=](T a, T b) { return (a == b ? 1 : 0) ^ negation; });
}

[[gnu::flatten]] void compare(Comparison comparison, DType dtype, const Block& block) {
  if (dtype == DType::f64) return compare_as<double>(comparison, block);
  if (dtype == DType::f32) return compare_as<float>(comparison, block);
  dtype == DType::i64 ? compare_as<std::int64_t>(comparison, block)
                      : compare_as<std::uint8_t>(comparison, block);
}

template <class T>
void pick(T* __restrict y, Index count, const std::uint8_t* first, const T* a, const T* b) {
#if defined(TARE_FOR_AVX2) || defined(TARE_FOR_AVX512)
  if (sizeof(T) == 4 && count >= 8) {  // the compiler's loop takes 32 at a time, and a slow tail
    const auto at = [](const T* x) { return reinterpret_cast<const float*>(x); };
    for (Index next = 0; next < count; next += 8) {
      const Index i = next + 8 > count ? count - 8 : next;
      const __m256i flags =
          _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(first + i)));
      _mm256_storeu_ps(reinterpret_cast<float*>(y + i),
                       _mm256_blendv_ps(_mm256_loadu_ps(at(b + i)), _mm256_loadu_ps(at(a + i)),
                                        _mm256_castsi256_ps(_mm256_slli_epi32(flags, 31))));
    }
    return;
  }
#endif
  for (Index i = 0; i < count; ++i) {
    const auto mask = static_cast<T>(T{0} - first[i]);
    y[i] = (a[i] & mask) | (b[i] & ~mask);
  }
}

template <class T>
void where_as(const Block& block) {
  Chunks<std::uint8_t> first{block, 1};
  Chunks<T> a{block, 2};
  Chunks<T> b{block, 3};
  for_each_row<4>(block, [&, length = block.columns.size](auto* at) {
    for (Index i = 0; i < length; i += chunk) {
      pick(reinterpret_cast<T*>(at[0]) + i, length - i < chunk ? length - i : chunk,
           first.at(at[1], i), a.at(at[2], i), b.at(at[3], i));
    }
  });
}

[[gnu::flatten]] void where(std::size_t element_size, const Block& block) {
  if (element_size == 8) return where_as<std::uint64_t>(block);
  if (element_size == 4) return where_as<std::uint32_t>(block);
  element_size == 2 ? where_as<std::uint16_t>(block) : where_as<std::uint8_t>(block);
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::BinaryLoops&
tare::compiled_loops<tare::raw::BinaryLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::BinaryLoops table{simd::floating, simd::dense, simd::integer,
                                          simd::compare,  simd::where, simd::between_bounds};
  return table;
}
