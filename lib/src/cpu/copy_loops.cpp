// The strided copy behind permute, broadcast, slice, concat, flip and padding.
#include "copy_loops.hpp"

#include "block_rows.hpp"
#include "lib/lanes.hpp"

namespace tare::simd {
namespace {

using raw::Block, raw::Loop;

template <Index bytes>
void move(std::byte* to, const std::byte* from) {
  __builtin_memcpy(to, from, bytes);
}

// Rows of `width` to twice `width` bytes, as two moves that may overlap.
template <Index width>
void copy_short_rows(const Block& block, Index bytes) {
  if (bytes == width) return for_each_row<2>(block, [](auto* at) { move<width>(at[0], at[1]); });
  for_each_row<2>(block, [last = bytes - width](auto* at) {
    move<width>(at[0], at[1]);
    move<width>(at[0] + last, at[1] + last);
  });
}

void copy_rows(const Block& block, Index bytes) {
  constexpr Index width = 32;
  if (bytes < 4) return copy_short_rows<2>(block, bytes);
  if (bytes < 8) return copy_short_rows<4>(block, bytes);
  if (bytes < 16) return copy_short_rows<8>(block, bytes);
  if (bytes < width) return copy_short_rows<16>(block, bytes);
  for_each_row<2>(block, [bytes](auto* at) {
    if (bytes > 1024) return static_cast<void>(__builtin_memcpy(at[0], at[1], bytes));
    // The barrier keeps the compiler from making a call of this loop too.
    for (Index i = 0; i + width < bytes; i += width) {
      using Chunk [[gnu::vector_size(width)]] = char;
      Chunk chunk;
      __builtin_memcpy(&chunk, at[1] + i, width);
      __builtin_memcpy(at[0] + i, &chunk, width);
      asm volatile("");
    }
    move<width>(at[0] + bytes - width, at[1] + bytes - width);
  });
}

constexpr Index tile = 8;

// to[i][j] = from[j][i], for a square of `tile` elements. The pitches are in bytes.
template <class T>
void transpose_tile(std::byte* to, Index to_pitch, const std::byte* from, Index from_pitch) {
#if defined(TARE_FOR_AVX2) || defined(TARE_FOR_AVX512)
  if constexpr (sizeof(T) == 4) {
    for (Index half = 0; half < 2; ++half) {
      __m256 v[4];
      for (Index j = 0; j < 4; ++j) {
        const auto* const low = reinterpret_cast<const float*>(from + j * from_pitch) + 4 * half;
        const auto* const high =
            reinterpret_cast<const float*>(from + (j + 4) * from_pitch) + 4 * half;
        v[j] =
            _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1);
      }
      const __m256 pairs[] = {_mm256_unpacklo_ps(v[0], v[1]), _mm256_unpacklo_ps(v[2], v[3]),
                              _mm256_unpackhi_ps(v[0], v[1]), _mm256_unpackhi_ps(v[2], v[3])};
      for (Index i = 0; i < 4; i += 2) {
        std::byte* const row = to + (4 * half + i) * to_pitch;
        _mm256_storeu_ps(reinterpret_cast<float*>(row),
                         _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0x44));
        _mm256_storeu_ps(reinterpret_cast<float*>(row + to_pitch),
                         _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0xee));
      }
    }
    return;
  }
#endif
  for (Index i = 0; i < tile; ++i, to += to_pitch, from += sizeof(T)) {
    T row[tile];
    for (Index j = 0; j < tile; ++j) __builtin_memcpy(row + j, from + j * from_pitch, sizeof(T));
    __builtin_memcpy(to, row, sizeof(row));
  }
}

// The source runs along the rows, and the result along the columns. A strip of two tiles fills
// whole cache lines on both sides. The last tile of a side overlaps the one before it.
template <class T>
void transpose(const Block block) {
  constexpr Index size = sizeof(T);
  constexpr Index strip = 2 * tile;
  constexpr Index band = 256;
  const Index rows = block.rows.size;
  const Index columns = block.columns.size;
  const Index to_pitch = block.rows.strides[0];
  const Index from_pitch = block.columns.strides[1];
  for (Index plane = 0; plane < block.planes.size; ++plane) {
    std::byte* const to = block.data[0] + plane * block.planes.strides[0];
    const std::byte* const from = block.data[1] + plane * block.planes.strides[1];
    const auto copy_tile = [&](Index row, Index column) {
      const Index i = row + tile > rows ? rows - tile : row;
      const Index j = column + tile > columns ? columns - tile : column;
      transpose_tile<T>(to + i * to_pitch + j * size, to_pitch, from + j * from_pitch + i * size,
                        from_pitch);
    };
    for (Index left = 0; left < columns; left += band) {
      for (Index top = 0; top < rows; top += strip) {
        for (Index column = left; column < columns && column < left + band; column += tile) {
          copy_tile(top, column);
          if (top + tile < rows) copy_tile(top + tile, column);
        }
      }
    }
  }
}

// A step that is known here can be vectorized.
template <class T, Index step>
void gather_rows(const Block& block) {
  for_each_row<2>(block, [length = block.columns.size](auto* at) {
    T* const __restrict to = reinterpret_cast<T*>(at[0]);
    const T* const __restrict from = reinterpret_cast<const T*>(at[1]);
    for (Index i = 0; i < length; ++i) to[i] = from[i * step];
  });
}

// For a loop that moves one element at a time: a short one is not left innermost.
Block with_long_columns(Block block) {
  if (block.columns.size < tile && block.rows.size > block.columns.size) {
    const Loop columns = block.columns;
    block.columns = block.rows;
    block.rows = columns;
  }
  return block;
}

template <class Move>
void move_each(const Block& given, Move move_one) {
  const Block block = with_long_columns(given);
  for_each_row<2>(block, [=, columns = block.columns](auto* at) {
    std::byte* to = at[0];
    const std::byte* from = at[1];
#pragma GCC unroll 4
    for (Index i = columns.size; i > 0; --i, to += columns.strides[0], from += columns.strides[1])
      move_one(to, from);
  });
}

template <class T>
void copy_as(const Block& block) {
  constexpr Index size = sizeof(T);
  const Loop& columns = block.columns;
  if (columns.strides[0] == size && columns.strides[1] == size && columns.size > 1)
    return copy_rows(block, columns.size * size);
  if (columns.strides[0] == size && columns.size >= tile) {
    if (columns.strides[1] == 0) return gather_rows<T, 0>(block);
    if (columns.strides[1] == -size) return gather_rows<T, -1>(block);
    if (columns.strides[1] == 2 * size) return gather_rows<T, 2>(block);
    if (block.rows.strides[1] == size && block.rows.size >= tile) return transpose<T>(block);
  }
  move_each(block, [](std::byte* to, const std::byte* from) { move<size>(to, from); });
}

[[gnu::flatten]] void copy(std::size_t element_size, const Block& block) {
  if (element_size == 8) return copy_as<std::uint64_t>(block);
  if (element_size == 4) return copy_as<std::uint32_t>(block);
  element_size == 2 ? copy_as<std::uint16_t>(block) : copy_as<std::uint8_t>(block);
}

template <class T>
void add_as(const Block& block) {
  constexpr Index size = sizeof(T);
  const Loop columns = block.columns;
  if (columns.strides[0] != size || columns.strides[1] != size || columns.size < lanes<Work<T>>) {
    return move_each(block, [](std::byte* to, const std::byte* from) {
      T& total = *reinterpret_cast<T*>(to);
      total = T(Work<T>{total} + Work<T>{*reinterpret_cast<const T*>(from)});
    });
  }
  // The last vector overlaps the one before it, so it is summed before that is stored.
  for_each_row<2>(block, [last = columns.size - lanes<Work<T>>](auto* at) {
    T* const to = reinterpret_cast<T*>(at[0]);
    const T* const from = reinterpret_cast<const T*>(at[1]);
    const auto end = load(to + last) + load(from + last);
    for (Index i = 0; i < last; i += lanes<Work<T>>)
      store(to + i, load(to + i) + load(from + i), Whole{});
    store(to + last, end, Whole{});
  });
}

[[gnu::flatten]] void add(DType dtype, const Block& block) {
  with_floating(dtype, [&]<class T>(T) { add_as<T>(block); });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::CopyLoops&
tare::compiled_loops<tare::raw::CopyLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::CopyLoops table{simd::copy, simd::add};
  return table;
}
