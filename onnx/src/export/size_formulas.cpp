#include "size_formulas.hpp"

#include <algorithm>
#include <cmath>

namespace tare::onnx {
namespace {

constexpr Index largest_divisor = 64;

std::size_t distinct_values(const Series& series) {
  return std::set<Index>{series.begin(), series.end()}.size();
}

// Sets the scale and the offset, if some give the numbers.
bool solve_for(SizeFormula& f, const Series& numbers) {
  const auto quotient = [&](std::size_t i) {
    return (f.extent.series[i] + f.rounding) / f.divisor;
  };
  const auto rest = [&](std::size_t i) {
    return f.sign == 0 ? numbers[i] : numbers[i] - f.sign * f.other.series[i];
  };
  std::size_t apart = 1;
  while (apart < numbers.size() && quotient(apart) == quotient(0)) ++apart;
  if (apart == numbers.size()) return false;
  f.scale = (rest(apart) - rest(0)) / (quotient(apart) - quotient(0));
  f.offset = rest(0) - f.scale * quotient(0);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (f.scale * quotient(i) + f.offset != rest(i)) return false;
  }
  return true;
}

// With a sign it is a remainder, or the padding up to a multiple.
void add_quotients(std::vector<SizeFormula>& fitting, SizeFormula f, const Series& numbers) {
  for (f.divisor = 2; f.divisor <= largest_divisor; ++f.divisor) {
    for (const Index rounding : {Index{0}, f.divisor - 1}) {
      f.rounding = rounding;
      if (solve_for(f, numbers) && (f.sign == 0 || f.scale == -f.sign * f.divisor))
        fitting.push_back(f);
    }
  }
}

int parts_in(const SizeFormula& f) {
  return int{f.scale != 1} + int{f.offset != 0} + 2 * int{f.divisor != 1} + 2 * int{f.sign != 0};
}

}  // namespace

std::optional<SizeFormula> size_formula(const Series& numbers, const std::vector<Extent>& extents) {
  constexpr Index limit = Index{1} << 31;  // so that no product overflows
  if (std::any_of(numbers.begin(), numbers.end(),
                  [](Index n) { return n <= -limit || n >= limit; }))
    return std::nullopt;
  std::vector<SizeFormula> fitting;
  for (const Extent& extent : extents) {
    if (extent.series == numbers) return SizeFormula{extent};
  }
  for (const Extent& extent : extents) {
    const std::size_t evidence = distinct_values(extent.series);
    SizeFormula f{extent};
    if (evidence >= 3 && solve_for(f, numbers)) fitting.push_back(f);
    if (evidence < 5) continue;
    add_quotients(fitting, f, numbers);
    for (const Index sign : {1, -1}) {
      f.sign = sign;
      for (const Extent& other : extents) {
        f.other = other;
        if (&other == &extent) {
          add_quotients(fitting, f, numbers);
        } else if (solve_for(f, numbers)) {
          fitting.push_back(f);
        }
      }
    }
  }
  if (fitting.empty()) return std::nullopt;
  const SizeFormula& simplest =
      *std::min_element(fitting.begin(), fitting.end(),
                        [](const auto& a, const auto& b) { return parts_in(a) < parts_in(b); });
  const bool has_rival = std::any_of(fitting.begin(), fitting.end(), [&](const SizeFormula& f) {
    return parts_in(f) == parts_in(simplest) && f.extent.series == simplest.extent.series &&
           f.sign == simplest.sign && f.divisor != simplest.divisor;
  });
  return has_rival ? std::nullopt : std::optional{simplest};
}

std::optional<PowerFormula> power_formula(const Floats& numbers,
                                          const std::vector<Extent>& extents) {
  for (const Extent& extent : extents) {
    if (distinct_values(extent.series) < 3) continue;
    for (const double exponent : {1.0, -1.0, 0.5, -0.5}) {
      const auto power = [&](Index size) { return std::pow(static_cast<double>(size), exponent); };
      const double scale = numbers[0] / power(extent.series[0]);
      const auto agree = [&](double number, Index size) {
        return std::abs(scale * power(size) - number) <= 0x1p-22 * std::abs(number);
      };
      if (std::equal(numbers.begin(), numbers.end(), extent.series.begin(), agree))
        return PowerFormula{extent, exponent, scale};
    }
  }
  return std::nullopt;
}

}  // namespace tare::onnx
