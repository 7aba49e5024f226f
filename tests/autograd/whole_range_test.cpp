// Element-wise functions and their derivatives against libm in long double: every value of f16 and
// bf16, and samples of every magnitude in f32 and f64.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <sstream>

#include "support/testing.hpp"

namespace whole_range {
namespace {

using Real = long double;

struct Format {
  int digits;
  int min_exponent;
  int max_exponent;

  Real spacing(Real x) const {
    return std::ldexp(1.L,
                      std::max(x == 0 ? min_exponent : std::ilogb(x), min_exponent) + 1 - digits);
  }
};

Format format_of(DType dtype) {
  constexpr Format formats[] = {{53, -1022, 1023}, {24, -126, 127}, {11, -14, 15}, {8, -126, 127}};
  return formats[static_cast<int>(dtype)];
}

Tensor inputs_of(DType dtype) {
  Values x;
  if (size_of(dtype) == 2) {
    for (int i = 0; i < 1 << 16; ++i) {
      const auto bits = static_cast<std::uint16_t>(i);
      x.push_back(dtype == DType::f16 ? float{std::bit_cast<Float16>(bits)}
                                      : float{std::bit_cast<BFloat16>(bits)});
    }
    return tensor(x).to(dtype);
  }
  Generator generator{1};
  const auto uniform = [&](double low, double high, Index count) {
    return generator.uniform({count}, low, high, DType::f64).to_vector<double>();
  };
  const Format format = format_of(dtype);
  for (const double exponent :
       uniform(format.min_exponent - format.digits, format.max_exponent + 1, 6000))
    x.push_back(std::exp2(exponent));
  for (const auto& [low, high] : {std::pair{0, 4}, {4, 40}, {85, 111}, {705, 755}}) {
    for (const double value : uniform(low, high, 1500)) x.push_back(value);
  }
  for (int i = 1; i <= format.digits; ++i)
    x.insert(x.end(), {1 - std::exp2(-i), 1 + std::exp2(-i), std::exp2(i) + 0.5});
  x.insert(x.end(),
           {0, 1, INFINITY, NAN, std::ldexp(2 - std::exp2(1 - format.digits), format.max_exponent),
            std::exp2(format.min_exponent), static_cast<double>(format.spacing(0))});
  const Values positive = x;
  for (const double value : positive) x.push_back(-value);
  return tensor(x).to(dtype);
}

// The error may be `ulps` of the work dtype at `size`, and one rounding to the dtype itself.
struct Exact {
  Real value;
  Real size = value;
  Real ulps = 4;
};

// The count of the elements that are wrong, and the worst of them; empty if none is.
std::string mistakes(const Tensor& x, const Tensor& y, const std::function<Exact(Real)>& reference,
                     bool signs_zero) {
  const Format format = format_of(x.dtype());
  const Format work = format_of(x.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Real end = std::ldexp(1.L, format.max_exponent + 1);  // stands for infinity
  const Values inputs = values(x);
  const Values outputs = values(y);
  int count = 0;
  Real worst = 1;
  std::ostringstream text;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Exact exact = reference(inputs[i]);
    Real excess = std::isnan(exact.value) && std::isnan(outputs[i]) ? 0 : INFINITY;
    if (!std::isnan(exact.value) && !std::isnan(outputs[i])) {
      const Real want = std::clamp(exact.value, -end, end);
      const Real allowed =
          format.spacing(want) / 2 + exact.ulps * work.spacing(std::clamp(exact.size, -end, end));
      const bool loses_sign =
          signs_zero && inputs[i] == 0 && std::signbit(want) != std::signbit(outputs[i]);
      if (!loses_sign) excess = std::abs(std::clamp<Real>(outputs[i], -end, end) - want) / allowed;
    }
    count += excess > 1 ? 1 : 0;
    if (excess <= worst) continue;
    worst = excess;
    text.str("");
    text << "at " << inputs[i] << ", " << outputs[i] << " for " << exact.value << ": " << excess
         << " times the tolerance";
  }
  return count == 0 ? "" : std::to_string(count) + " wrong; " + text.str();
}

struct Case {
  const char* name;
  Tensor (*function)(const Tensor&);
  Exact (*value)(Real);
  Exact (*slope)(Real) = nullptr;
};

Real logistic(Real x) { return 1 / (1 + std::exp(-x)); }
Real normal_cdf(Real x) { return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }
Real held(Real x) { return std::clamp<Real>(x, -2000, 2000); }  // where x multiplies a 0
Exact exactly(Real value) { return {value, value, 0}; }

// exp(-x²) magnifies the rounding of x² by x².
Exact gaussian(Real x, Real value, Real size) {
  return {value, size, 6 + 2 * std::min<Real>(x * x, 1600)};
}

Exact gelu_value(Real x) {
  const Real y = (x < 0 ? held(x) : x) * normal_cdf(x);
  return gaussian(std::min<Real>(x, 0), y, y);
}

Exact gelu_slope(Real x) {
  const Real bump = held(x) * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<Real>);
  return gaussian(std::min<Real>(x, 0), normal_cdf(x) + bump, normal_cdf(x) + std::abs(bump));
}

Exact erf_slope(Real x) {
  const Real slope = 2 * std::numbers::inv_sqrtpi_v<Real> * std::exp(-x * x);
  return gaussian(x, slope, slope);
}

Exact silu_slope(Real x) {
  const Real term = held(x) * logistic(-x);
  return {logistic(x) * (1 + term), logistic(x) * (1 + std::abs(term)), 6};
}

// As for the Gaussian, each of the four roundings in z is magnified by z.
Exact gelu_tanh_part(Real given, bool is_slope) {
  const Real x = held(given);
  const Real scale = std::sqrt(8 / std::numbers::pi_v<Real>);
  const Real z = scale * (x + 0.044715L * x * x * x);
  const Real ulps = 6 + 4 * std::clamp<Real>(-z, 0, 800);
  const Real y = (x < 0 ? x : given) * logistic(z);
  const Real term = scale * (x + 0.134145L * x * x * x) * logistic(-z);
  return is_slope ? Exact{logistic(z) * (1 + term), logistic(z) * (1 + std::abs(term)), ulps}
                  : Exact{y, y, ulps};
}

Real soft(Real x) { return std::max<Real>(x, 0) + std::log1p(std::exp(-std::abs(x))); }

Exact mish_slope(Real x) {
  const Real term = held(x) * logistic(x) / std::pow(std::cosh(soft(x)), 2);
  return {std::tanh(soft(x)) + term, std::tanh(soft(x)) + std::abs(term), 6};
}

Real hard_gate(Real x) { return std::clamp<Real>((x + 3) / 6, 0, 1); }

// Left of 0 its roots come from terms that cancel.
Exact lgamma_value(Real x) {
  const Real y = std::lgamma(x);
  return {y, x < 0 ? std::abs(y) + std::abs(std::lgamma(1 - x)) + 1 : y, 5};
}

// Derivative n of digamma, up to the third. The recurrence takes x to where a short series is
// exact, and the reflection formula has the derivatives of the cotangent.
Exact psi(int n, Real x) {
  constexpr Real factorials[] = {1, 1, 2, 6};
  const Real sign = n % 2 == 0 ? -1 : 1;
  if (x == 0) return exactly(sign * (n == 0 ? 1 / x : INFINITY));
  if (x < 0) {
    if (x == std::round(x)) return exactly(n == 0 || std::isinf(x) ? NAN : sign * INFINITY);
    const Real pi = std::numbers::pi_v<Real>;
    const Real c = 1 / std::tan(pi * (x - std::round(x)));
    const Real waves[] = {-pi * c, pi * pi * (1 + c * c), -2 * pi * pi * pi * c * (1 + c * c),
                          2 * pi * pi * pi * pi * (1 + c * c) * (1 + 3 * c * c)};
    const Real mirrored = psi(n, 1 - x).value;
    return {waves[n] - sign * mirrored,
            std::abs(waves[n]) + std::abs(mirrored) + factorials[n] * (n == 0 ? 1 : 2 << n),
            6.L + 2 * n};
  }
  Real y = 0;
  for (; x < 48; x += 1) {
    Real term = sign * factorials[n] / x;
    for (int i = 0; i < n; ++i) term /= x;
    y += term;
  }
  // log(x) and these multiples of 1 / x, 1 / x² and so on, differentiated term by term.
  constexpr Real series[] = {-0.5L,      -1.L / 12, 0,         1.L / 120, 0,
                             -1.L / 252, 0,         1.L / 240, 0,         -1.L / 132};
  Real power = 1;
  for (int i = 0; i < n; ++i) power /= x;
  y += n == 0 ? std::log(x) : sign * factorials[n - 1] * power;
  for (int k = 1; k <= 10; ++k) {
    power /= x;
    Real factor = series[k - 1];
    for (int i = 0; i < n; ++i) factor *= -(k + i);
    y += factor * power;
  }
  return {y, n == 0 ? std::max(std::abs(y), 0.01L) : y, 5.L + 2 * n};
}

using X = const Tensor&;

// The slopes of tanh and sigmoid come from their outputs, so their errors follow those.
constexpr Case cases[] = {
    {"neg", [](X x) { return -x; }, [](Real x) { return exactly(-x); }},
    {"abs", abs, [](Real x) { return exactly(std::abs(x)); }},
    {"sign", sign, [](Real x) { return exactly(x > 0   ? 1
                                               : x < 0 ? -1
                                                       : x); }},
    {"floor", floor, [](Real x) { return exactly(std::floor(x)); }},
    {"ceil", ceil, [](Real x) { return exactly(std::ceil(x)); }},
    {"round", round, [](Real x) { return exactly(std::nearbyint(x)); }},
    {"relu", relu, [](Real x) { return exactly(x < 0 ? 0 : x); }},
    {"clamp", [](X x) { return clamp(x, -1, 6); },
     [](Real x) { return exactly(std::clamp<Real>(x, -1, 6)); }},
    {"leaky_relu", [](X x) { return leaky_relu(x); },
     [](Real x) { return Exact{x > 0 ? x : x / 100}; }},
    {"square", square, [](Real x) { return Exact{x * x}; }, [](Real x) { return Exact{2 * x}; }},
    {"sqrt", sqrt, [](Real x) { return Exact{std::sqrt(x)}; }},
    {"rsqrt", rsqrt, [](Real x) { return Exact{1 / std::sqrt(x)}; },
     [](Real x) {
       return Exact{-0.5L / (x * std::sqrt(x)) * (x == 0 && std::signbit(x) ? -1 : 1)};
     }},
    {"reciprocal", reciprocal, [](Real x) { return Exact{1 / x}; },
     [](Real x) { return Exact{-1 / (x * x)}; }},
    {"one over", [](X x) { return 1 / x; }, [](Real x) { return Exact{1 / x}; },
     [](Real x) { return Exact{-1 / (x * x)}; }},
    {"cube", [](X x) { return pow(x, 3); }, [](Real x) { return Exact{x * x * x}; },
     [](Real x) { return Exact{3 * x * x}; }},
    {"power of 1001", [](X x) { return pow(1001, x); },
     [](Real x) { return Exact{std::pow(1001.L, x)}; }},
    {"exp", exp, [](Real x) { return Exact{std::exp(x)}; },
     [](Real x) { return Exact{std::exp(x)}; }},
    {"expm1", expm1, [](Real x) { return Exact{std::expm1(x)}; },
     [](Real x) { return Exact{std::exp(x)}; }},
    {"log", log, [](Real x) { return Exact{std::log(x)}; }, [](Real x) { return Exact{1 / x}; }},
    {"log1p", log1p, [](Real x) { return Exact{std::log1p(x)}; },
     [](Real x) { return Exact{1 / (1 + x)}; }},
    {"sin", sin, [](Real x) { return Exact{std::sin(x)}; },
     [](Real x) { return Exact{std::cos(x)}; }},
    {"cos", cos, [](Real x) { return Exact{std::cos(x)}; },
     [](Real x) { return Exact{-std::sin(x)}; }},
    {"erf", erf, [](Real x) { return Exact{std::erf(x)}; }, erf_slope},
    {"tanh", tanh, [](Real x) { return Exact{std::tanh(x)}; },
     [](Real x) {
       return Exact{1 / (std::cosh(x) * std::cosh(x)), 1};
     }},
    {"sigmoid", sigmoid, [](Real x) { return Exact{logistic(x)}; },
     [](Real x) {
       return Exact{logistic(x) * logistic(-x), logistic(x)};
     }},
    {"softplus", softplus, [](Real x) { return Exact{soft(x)}; },
     [](Real x) { return Exact{logistic(x)}; }},
    {"silu", silu, [](Real x) { return Exact{(x < 0 ? held(x) : x) * logistic(x)}; }, silu_slope},
    {"gelu", gelu, gelu_value, gelu_slope},
    {"gelu_tanh", gelu_tanh, [](Real x) { return gelu_tanh_part(x, false); },
     [](Real x) { return gelu_tanh_part(x, true); }},
    {"mish", mish, [](Real x) { return Exact{(x < 0 ? held(x) : x) * std::tanh(soft(x))}; },
     mish_slope},
    {"elu", [](X x) { return elu(x, 0.75); },
     [](Real x) { return Exact{x > 0 ? x : 0.75 * std::expm1(x)}; },
     [](Real x) { return Exact{x > 0 ? 1 : 0.75 * std::exp(x)}; }},
    {"celu", [](X x) { return celu(x, 2); },
     [](Real x) { return Exact{x > 0 ? x : 2 * std::expm1(x / 2)}; },
     [](Real x) { return Exact{x > 0 ? 1 : std::exp(x / 2)}; }},
    {"selu", selu,
     [](Real x) {
       return Exact{x > 0 ? 1.0507009873554804934L * x : 1.7580993408473768599L * std::expm1(x)};
     },
     [](Real x) {
       return Exact{x > 0 ? 1.0507009873554804934L : 1.7580993408473768599L * std::exp(x)};
     }},
    {"hardsigmoid", hardsigmoid, [](Real x) { return Exact{hard_gate(x)}; },
     [](Real x) { return Exact{std::abs(x) < 3 ? 1.L / 6 : 0}; }},
    {"hardswish", hardswish, [](Real x) { return Exact{x <= -3 ? 0 : x * hard_gate(x)}; },
     [](Real x) {
       return Exact{x <= -3 ? 0 : x >= 3 ? 1 : (x + 1.5) / 3};
     }},
    {"log2", log2, [](Real x) { return Exact{std::log2(x)}; },
     [](Real x) { return Exact{1 / (x * std::numbers::ln2_v<Real>)}; }},
    {"log10", log10, [](Real x) { return Exact{std::log10(x)}; },
     [](Real x) { return Exact{1 / (x * std::numbers::ln10_v<Real>)}; }},
    {"tan", tan, [](Real x) { return Exact{std::tan(x)}; },
     [](Real x) {
       return Exact{1 / std::pow(std::cos(x), 2), 1 / std::pow(std::cos(x), 2), 8};
     }},
    {"asin", asin, [](Real x) { return Exact{std::asin(x)}; },
     [](Real x) { return Exact{1 / std::sqrt((1 - x) * (1 + x))}; }},
    {"acos", acos, [](Real x) { return Exact{std::acos(x)}; },
     [](Real x) { return Exact{-1 / std::sqrt((1 - x) * (1 + x))}; }},
    {"atan", atan, [](Real x) { return Exact{std::atan(x)}; },
     [](Real x) { return Exact{1 / (1 + x * x)}; }},
    {"sinh", sinh, [](Real x) { return Exact{std::sinh(x)}; },
     [](Real x) { return Exact{std::cosh(x)}; }},
    {"cosh", cosh, [](Real x) { return Exact{std::cosh(x)}; },
     [](Real x) { return Exact{std::sinh(x)}; }},
    {"asinh", asinh, [](Real x) { return Exact{std::asinh(x)}; },
     [](Real x) { return Exact{1 / std::sqrt(x * x + 1)}; }},
    {"acosh", acosh, [](Real x) { return Exact{std::acosh(x)}; },
     [](Real x) { return Exact{1 / std::sqrt((x - 1) * (x + 1))}; }},
    {"atanh", atanh, [](Real x) { return Exact{std::atanh(x)}; },
     [](Real x) {
       return Exact{1 / ((1 - x) * (1 + x)), 1 + 1 / std::abs((1 - x) * (1 + x))};
     }},
    {"lgamma", lgamma, lgamma_value, [](Real x) { return psi(0, x); }},
    {"digamma", digamma, [](Real x) { return psi(0, x); }, [](Real x) { return psi(1, x); }},
    {"polygamma", [](X x) { return polygamma(2, x); }, [](Real x) { return psi(2, x); },
     [](Real x) { return psi(3, x); }},
};

}  // namespace

TEST_CASE("element-wise functions and their slopes agree with libm over each dtype's range",
          "[simd]") {
  const DType dtype = GENERATE(DType::f64, DType::f32, DType::f16, DType::bf16);
  const Tensor inputs = inputs_of(dtype);
  for (const Case& tried : cases) {
    CAPTURE(tried.name, dtype);
    Tape tape;
    const Tensor x = tape.watch(inputs);
    const Tensor y = tried.function(x);
    CHECK(y.dtype() == dtype);
    CHECK(mistakes(x, y, tried.value, true) == "");
    if (tried.slope != nullptr)
      CHECK(mistakes(x, tape.gradient(y, x, ones(x.shape(), dtype)), tried.slope, false) == "");
  }
}

TEST_CASE("functions of two tensors agree with libm over each dtype's range", "[simd]") {
  const DType dtype = GENERATE(DType::f64, DType::f32, DType::f16, DType::bf16);
  const Tensor all = inputs_of(dtype);
  const Tensor x = slice(all, 0, 0, all.size(), 23);
  for (const double number : {0.0, -3.0, 0.3, 6e4, 1e-39, double{INFINITY}, double{NAN}}) {
    const Tensor other = full({}, number, dtype);
    const Real b = other.item();
    CAPTURE(dtype, number);
    const auto wrong = [&](const Tensor& y, const auto& function) {
      return mistakes(
          x, y,
          [&](Real a) {
            return Exact{function(a), function(a), 1};
          },
          false);
    };
    CHECK(wrong(x + other, [&](Real a) { return a + b; }) == "");
    CHECK(wrong(other - x, [&](Real a) { return b - a; }) == "");
    CHECK(wrong(x * other, [&](Real a) { return a * b; }) == "");
    CHECK(wrong(x / other, [&](Real a) { return a / b; }) == "");
    CHECK(wrong(pow(x, other), [&](Real a) { return std::pow(a, b); }) == "");
    CHECK(wrong(minimum(x, other), [&](Real a) { return std::isnan(b) ? b : std::min(a, b); }) ==
          "");
    CHECK(wrong(maximum(x, other), [&](Real a) { return std::isnan(b) ? b : std::max(a, b); }) ==
          "");
  }
}

TEST_CASE("atan2 and its slopes agree with libm over each dtype's range", "[simd]") {
  const DType dtype = GENERATE(DType::f64, DType::f32, DType::f16, DType::bf16);
  const Tensor all = inputs_of(dtype);
  const Tensor edges = tensor({0.F, -0.F, INFINITY, -INFINITY, NAN}).to(dtype);
  const Tensor inputs = concat({slice(all, 0, 0, all.size(), 23), edges});
  const auto slope = [](Real a, Real b) {
    const Real squares = a * a + b * b;
    return Exact{squares == 0 || std::isinf(squares) ? 0 : b / squares};
  };
  for (const double number :
       {0.0, -0.0, -3.0, 0.3, 1e30, 1e-30, 1e-39, -1e300, 1e-300, double{NAN}}) {
    CAPTURE(dtype, number);
    Tape tape;
    const Tensor y = tape.watch(inputs);
    const Tensor x = tape.watch(full(y.shape(), number, dtype));
    const Real b = values(x)[0];
    const Tensor angle = atan2(y, x);
    CHECK(mistakes(
              y, angle, [&](Real a) { return Exact{std::atan2(a, b)}; }, true) == "");
    const Tensors slopes = tape.gradient(angle, {y, x}, ones(y.shape(), dtype));
    CHECK(mistakes(
              y, slopes[0], [&](Real a) { return slope(a, b); }, false) == "");
    CHECK(mistakes(
              y, -slopes[1], [&](Real a) { return slope(b, a); }, false) == "");
  }
}

TEST_CASE("the second derivatives of the smooth rectifiers are 0 far out", "[simd]") {
  for (const auto activation : {gelu, gelu_tanh, silu, mish, selu, hardswish}) {
    const Tensor far = tensor({-INFINITY, -1e30F, 1e30F, INFINITY});
    CHECK(distance(hessian([&](X x) { return sum(activation(x)); }, far), zeros({4, 4})) == 0);
  }
}

TEST_CASE("the second derivatives of the inverse functions outlast an x² that overflows",
          "[simd]") {
  const auto inverses = [](X x) { return sum(atan(x) + asinh(x) + acosh(x) + atan2(x, 2 * x)); };
  CHECK(distance(hessian(inverses, tensor({1e30F, 1e38F})), zeros({2, 2})) == 0);
}

}  // namespace whole_range
