#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <tare/generator.hpp>

#include "lib/fail.hpp"
#include "lib/parallel.hpp"
#include "lib/random.hpp"
#include "lib/rewind.hpp"
#include "lib/storage.hpp"

namespace tare {
namespace {

// This thread's default generator while it is inside a Rewind.
thread_local int rewinds = 0;
thread_local Generator stand_in;

Generator& shared_generator() {
  static Generator generator;
  return generator;
}

// A reference to the default generator that was taken before a Rewind draws from the copy too.
bool is_stood_in_for(const Generator& generator) {
  return rewinds > 0 && &generator == &shared_generator();
}

// The 128 random bits at one position of a seed's stream (Salmon et al. 2011).
std::array<std::uint64_t, 2> philox(std::uint64_t seed, std::uint64_t position) {
  const auto low = [](std::uint64_t v) { return static_cast<std::uint32_t>(v); };
  const auto high = [](std::uint64_t v) { return static_cast<std::uint32_t>(v >> 32); };
  std::array<std::uint32_t, 4> counter{low(position), high(position), 0, 0};
  std::array<std::uint32_t, 2> key{low(seed), high(seed)};
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t a = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t b = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {high(b) ^ counter[1] ^ key[0], low(b), high(a) ^ counter[3] ^ key[1], low(a)};
    key = {key[0] + 0x9E3779B9U, key[1] + 0xBB67AE85U};
  }
  return {counter[0] | std::uint64_t{counter[1]} << 32,
          counter[2] | std::uint64_t{counter[3]} << 32};
}

// In [0, 1), with no more digits than the dtype holds, so that rounding cannot reach 1.
double unit_interval(std::uint64_t bits, DType dtype) {
  const int digits = info_of(dtype).digits;
  return static_cast<double>(bits >> (64 - digits)) / static_cast<double>(Index{1} << digits);
}

// Each position of the stream gives two elements.
template <class MakePair>
Array draw(std::string_view op, const Shape& shape, DType dtype, std::uint64_t seed,
           std::atomic<std::uint64_t>& position, const MakePair& make_pair) {
  if (!is_floating(dtype)) fail("{}: the dtype must be floating, not {}", op, dtype);
  Array result = Array::uninitialized(shape, dtype);
  const Index size = result.size();
  const Index pairs = divide_up(size, 2);
  const std::uint64_t first = position.fetch_add(static_cast<std::uint64_t>(pairs));
  with_floating(dtype, [&]<class T>(T) {
    T* const values = result.writable<T>().data();
    parallel_for(pairs, 16, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const auto pair = make_pair(philox(seed, first + static_cast<std::uint64_t>(i)));
        values[2 * i] = T(static_cast<Work<T>>(pair[0]));
        if (2 * i + 1 < size) values[2 * i + 1] = T(static_cast<Work<T>>(pair[1]));
      }
    });
  });
  return result;
}

}  // namespace

RandomStream RandomStream::take(Generator& generator, Index count) {
  Generator& source = is_stood_in_for(generator) ? stand_in : generator;
  return {source.seed_, source.position_.fetch_add(divide_up(count, 2))};
}

void RandomStream::fill_uniform(Index first, Index count, float* values) const {
  for (Index i = first; i < first + count; ++i)
    *values++ =
        static_cast<float>(unit_interval(philox(seed, position + i / 2)[i % 2], DType::f32));
}

Generator& Generator::operator=(const Generator& other) {
  seed_ = other.seed();
  position_ = other.position();
  return *this;
}

Array Generator::uniform(const Shape& shape, double low, double high, DType dtype) {
  if (is_stood_in_for(*this)) return stand_in.uniform(shape, low, high, dtype);
  if (!(low <= high) || !std::isfinite(high - low)) {
    fail("uniform: {} to {} is not a finite range", low, high);
  }
  return draw("uniform", shape, dtype, seed_, position_, [&](const auto& bits) {
    return std::array{low + (high - low) * unit_interval(bits[0], dtype),
                      low + (high - low) * unit_interval(bits[1], dtype)};
  });
}

Array Generator::normal(const Shape& shape, double mean, double deviation, DType dtype) {
  if (is_stood_in_for(*this)) return stand_in.normal(shape, mean, deviation, dtype);
  if (!(deviation >= 0)) fail("normal: the deviation must be 0 or more, not {}", deviation);
  return draw("normal", shape, dtype, seed_, position_, [&](const auto& bits) {
    // Box and Muller's transform.
    const double radius =
        deviation * std::sqrt(-2 * std::log(1 - unit_interval(bits[0], DType::f64)));
    const double angle = 2 * std::numbers::pi * unit_interval(bits[1], DType::f64);
    return std::array{mean + radius * std::cos(angle), mean + radius * std::sin(angle)};
  });
}

std::vector<Index> Generator::permutation(Index count) {
  if (is_stood_in_for(*this)) return stand_in.permutation(count);
  require_valid("permutation", {count});
  std::vector<Index> order(static_cast<std::size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  const std::uint64_t first = position_.fetch_add(order.size());
  for (std::size_t i = 1; i < order.size(); ++i) {
    std::swap(order[i], order[philox(seed_, first + i)[0] % (i + 1)]);
  }
  return order;
}

Generator& default_generator() { return rewinds > 0 ? stand_in : shared_generator(); }

Rewind::Rewind() {
  stand_in = before_;
  ++rewinds;
}

Rewind::~Rewind() {
  stand_in = before_;
  --rewinds;
}

void manual_seed(std::uint64_t seed) { default_generator() = Generator{seed}; }

}  // namespace tare
