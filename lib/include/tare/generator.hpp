#pragma once

#include <atomic>
#include <cstdint>
#include <tare/array.hpp>
#include <vector>

namespace tare {

/// Counter-based random numbers (Philox4x32-10). The values depend only on the seed and on how
/// many were drawn before. Threads may share one.
class Generator {
 public:
  /// `position` is where to go on from: what `position()` gave.
  explicit Generator(std::uint64_t seed = 0, std::uint64_t position = 0)
      : seed_{seed}, position_{position} {}
  Generator(const Generator& other) : Generator{other.seed(), other.position()} {}
  Generator& operator=(const Generator& other);

  /// The whole state is the seed and the position in its stream.
  std::uint64_t seed() const { return seed_; }
  std::uint64_t position() const { return position_; }

  /// Uniform in [low, high); unless that is [0, 1), rounding may reach `high`. Throws unless
  /// `dtype` is floating.
  Array uniform(const Shape& shape, double low, double high, DType dtype = DType::f32);

  /// Normal with that mean and standard deviation. Throws unless `dtype` is floating.
  Array normal(const Shape& shape, double mean, double deviation, DType dtype = DType::f32);

  /// 0 to `count - 1` in random order.
  std::vector<Index> permutation(Index count);

 private:
  friend struct RandomStream;

  std::atomic<std::uint64_t> seed_;
  std::atomic<std::uint64_t> position_;
};

/// The generator behind initial weights, shuffling and `randn`. Its seed starts as 0.
Generator& default_generator();

/// Restarts the default generator from `seed`.
void manual_seed(std::uint64_t seed);

}  // namespace tare
