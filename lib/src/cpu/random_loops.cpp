// Philox4x32-10 (Salmon et al. 2011), on as many positions at once as a vector has 64-bit lanes.
#include "random_loops.hpp"

#include "lib/lanes.hpp"

namespace tare::simd {
namespace {

// A 32-bit word in the low half of each lane. The high halves are never read.
using Words [[gnu::vector_size(sizeof(Vec<double>))]] = std::uint64_t;

constexpr std::uint64_t low_half = 0xffffffff;

Words product(Words a, std::uint64_t factor) {
  const Words b = Words{} + factor;
#if defined(TARE_FOR_AVX512)
  return reinterpret_cast<Words>(
      _mm512_maskz_mul_epu32(0xff, reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b)));
#elif defined(TARE_FOR_AVX2)
  return reinterpret_cast<Words>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)));
#elif defined(TARE_FOR_SSE2)
  return reinterpret_cast<Words>(
      _mm_mul_epu32(reinterpret_cast<__m128i>(a), reinterpret_cast<__m128i>(b)));
#else
  return (a & low_half) * b;
#endif
}

constexpr int rounds = 10;
constexpr Index chains = 3;  // independent ones, to keep the multipliers busy
constexpr Index per_vector = 2 * lanes<double>;
constexpr Index per_step = chains * per_vector;

class Philox {
 public:
  explicit Philox(const RandomStream& stream) : start_{stream.position} {
    for (int round = 0; round < rounds; ++round) {
      keys_[round][0] = Words{} + (stream.seed + round * std::uint64_t{0x9E3779B9});
      keys_[round][1] = Words{} + ((stream.seed >> 32) + round * std::uint64_t{0xBB67AE85});
    }
    for (Index i = 0; i < lanes<double>; ++i) ramp_[i] = i;
  }

  // Calls `put(offset, words)` for each vector of the `per_step` elements from an even one.
  template <class Put>
  void step(Index element, const Put& put) const {
    Words words[chains][4];
#pragma GCC unroll 3
    for (Index i = 0; i < chains; ++i) {
      const Words position = ramp_ + (start_ + element / 2 + i * lanes<double>);
      words[i][0] = position;
      words[i][1] = position >> 32;
      words[i][2] = words[i][3] = Words{};
    }
#pragma GCC unroll 10
    for (const auto& key : keys_) {
#pragma GCC unroll 3
      for (auto& word : words) {
        const Words a = product(word[0], 0xD2511F53);
        const Words b = product(word[2], 0xCD9E8D57);
        word[0] = (b >> 32) ^ (word[1] ^ key[0]);
        word[2] = (a >> 32) ^ (word[3] ^ key[1]);
        word[1] = b;
        word[3] = a;
      }
    }
#pragma GCC unroll 3
    for (Index i = 0; i < chains; ++i) put(i * per_vector, words[i]);
  }

 private:
  std::uint64_t start_;
  Words ramp_{};
  Words keys_[rounds][2];
};

// `write(to, words)` stores one vector's elements.
template <class T, class Write>
void fill(const Philox& philox, Index first, Index count, T* values, const Write& write) {
  const Index end = first + count;
  for (Index element = first - first % 2; element < end; element += per_step) {
    T edge[per_step];
    const bool is_inside = element >= first && element + per_step <= end;
    T* const to = is_inside ? values + (element - first) : edge;
    philox.step(element, [&](Index offset, const Words* words) { write(to + offset, words); });
    if (is_inside) continue;
    const Index from = element < first ? first : element;
    const Index last = element + per_step < end ? element + per_step : end;
    __builtin_memcpy(values + (from - first), edge + (from - element), (last - from) * sizeof(T));
  }
}

[[gnu::flatten]] void bits(const RandomStream& stream, Index first, Index count,
                           std::uint64_t* values) {
  fill(Philox{stream}, first, count, values, [](std::uint64_t* to, const Words* words) {
    const Words even = (words[0] & low_half) | words[1] << 32;
    const Words odd = (words[2] & low_half) | words[3] << 32;
    for (Index i = 0; i < lanes<double>; ++i) {
      to[2 * i] = even[i];
      to[2 * i + 1] = odd[i];
    }
  });
}

[[gnu::flatten, gnu::noinline]] void fractions(const Philox& philox, Index first, Index count,
                                               float* values) {
  fill(philox, first, count, values, [](float* to, const Words* words) {
    using Halves [[gnu::vector_size(sizeof(Words))]] = std::uint32_t;
    using Integers [[gnu::vector_size(sizeof(Words))]] = std::int32_t;
    using Floats [[gnu::vector_size(sizeof(Words))]] = float;
    const Halves top = reinterpret_cast<Halves>((words[1] & low_half) | words[3] << 32) >> 8;
    const Floats result =
        __builtin_convertvector(reinterpret_cast<Integers>(top), Floats) * 0x1p-24F;
    __builtin_memcpy(to, &result, sizeof(result));
  });
}

void uniform(const RandomStream& stream, Index first, Index count, float* values) {
  fractions(Philox{stream}, first, count, values);
}

[[gnu::flatten]] void dropout(const RandomStream& stream, Index first, Index count, double p,
                              DType dtype, const void* input, void* result) {
  constexpr Index chunk = 16 * per_step;
  const Philox philox{stream};
  with_floating(dtype, [&]<class T>(T) {
    using V = Vec<Work<T>>;
    const V threshold(static_cast<Work<T>>(static_cast<float>(p)));
    const V kept = splat<V>(1 - p);
    for (Index done = 0; done < count; done += chunk) {
      const Index length = count - done < chunk ? count - done : chunk;
      float numbers[chunk];
      fractions(philox, first + done, length, numbers);
      Work<T> widened[sizeof(T) == 8 ? chunk : 1];
      const Work<T>* drawn = widened;
      if constexpr (sizeof(T) == 8) {
        for (Index i = 0; i < length; ++i) widened[i] = numbers[i];
      } else {
        drawn = numbers;
      }
      const T* const x = static_cast<const T*>(input) + done;
      T* const y = static_cast<T*>(result) + done;
      for_each_vector<Work<T>>(length, [&](Index i, auto extent) {
        store(y + i, zero_where(load(drawn + i, extent) < threshold, load(x + i, extent) / kept),
              extent);
      });
    }
  });
}

}  // namespace
}  // namespace tare::simd

template <>
const tare::raw::RandomLoops&
tare::compiled_loops<tare::raw::RandomLoops, tare::Isa::TARE_THIS_ISA>() noexcept {
  static constexpr raw::RandomLoops table{simd::bits, simd::uniform, simd::dropout};
  return table;
}
