// The first run is hidden from the tapes, and recorded as one op whose inputs are all that it read.
// That op's rule runs the function again under a tape of its own. An outer tape records the second
// run and its backward pass as it would any rule, which gives the higher derivatives.
#include <cmath>
#include <cstring>
#include <optional>
#include <tare/arithmetic.hpp>
#include <tare/mixed_precision.hpp>
#include <tare/recompute.hpp>
#include <tare/reductions.hpp>

#include "autograd/rules.hpp"
#include "captures.hpp"
#include "lib/draw_log.hpp"
#include "lib/elementwise.hpp"
#include "lib/fail.hpp"
#include "precision.hpp"
#include "recording.hpp"
#include "trial.hpp"

namespace tare {
namespace {

class Recomputation {
 public:
  static constexpr std::string_view name = "recompute";

  Recomputation(std::function<Tensors(const Tensors&)> function, Tensors inputs)
      : function_{std::move(function)}, inputs_{std::move(inputs)} {}

  static Tensors record_first_run(const std::shared_ptr<Recomputation>& call) {
    const auto mark = std::make_shared<Lineage>(Lineage{.latest = Identity::fresh()});
    std::vector<Gap> gaps;
    Tensors results = call->run_first(mark, gaps);
    call->require_same_parameters();
    mark->gaps = call->gaps_of_intermediates();

    Tensors captured;
    for (const auto& [id, x] : call->captured_) captured.push_back(x);
    std::vector<Array> values;
    for (const std::size_t i : call->made_) values.push_back(results[i].value());
    const auto rule = [call](const Backward& b) { return call->differentiate(b); };
    Tensors outputs =
        record(name, values, captured, rule, {.saves = Saves::output, .fills_unused_dy = false});
    add_gaps(outputs, gaps);
    for (std::size_t i = 0; i < outputs.size(); ++i) results[call->made_[i]] = outputs[i];
    return results;
  }

 private:
  Tensors run_first(std::shared_ptr<const Lineage> mark, std::vector<Gap>& gaps) {
    const NoRecord pause;
    const DrawLog log;
    Captures captures{std::move(mark)};
    Tensors results = function_(inputs_);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tensor& y = results[i];
      if (!y.defined() || !is_floating(y.dtype()) || captures.is_outside(y)) continue;
      captures.note(y);
      made_.push_back(i);
    }
    draws_ = log.streams();
    captured_ = std::move(captures.tensors);
    refilled_ = std::move(captures.refilled);
    gaps = std::move(captures.gaps);
    return results;
  }

  // An intermediate value that the function stores somewhere is on no tape.
  std::vector<Gap> gaps_of_intermediates() const {
    const LiveTapes& live = LiveTapes::here();
    std::vector<Gap> gaps;
    for (const auto& tape : live.all) {
      for (const auto& [id, x] : captured_) {
        if (live.is_recording(*tape) && tape->follows(id))
          gaps.push_back({Gap::recomputed, id, tape->began});
      }
    }
    return gaps;
  }

  void require_same_parameters() const {
    for (const auto& [id, x] : captured_) {
      if (Identity::of(x) == id) continue;
      fail(
          "recompute: a parameter ({}) was refilled after the function read it, so the function "
          "cannot run again; take the gradient first",
          describe(x.value()));
    }
  }

  // The results that the first run made, in the order of the op's outputs.
  Tensors run_again(const Backward& b) const {
    require_same_parameters();
    std::optional<Trial> undoes_refills;
    if (Trial::current() == nullptr) undoes_refills.emplace(false);
    // Spectral norm reads the buffers that it updates.
    for (auto [id, earlier] : refilled_) earlier.buffer.assign(earlier.value);
    const DrawLog log{draws_};
    const MixedPrecision precision{is_mixed_ ? DType::bf16 : DType::f32};
    Captures captures;
    const Tensors results = function_(inputs_);
    const auto has_same_id = [](const auto& x, const auto& y) { return x.first == y.first; };
    if (!std::ranges::equal(captures.tensors, captured_, has_same_id)) {
      fail(
          "recompute: the function read other tensors or parameters in the backward pass; pass a "
          "tensor that changes as an input, or capture it by value");
    }
    const bool is_nested = captures.has_passes || has_nested_tapes();
    Tensors made;
    for (const std::size_t i : made_) {
      const Array& first = b.output(static_cast<int>(made.size())).value();
      if (i >= results.size() || !repeats(results[i].value(), first, is_nested)) {
        fail(
            "recompute: result {} ({}) came out differently in the backward pass; what the "
            "function captures by reference, and its layers' modes and buffers, must not change",
            i, describe(first));
      }
      made.push_back(results[i]);
    }
    return made;
  }

  // Fused ops take other kernels under nested tapes, so the two may then differ by much rounding.
  bool repeats(const Array& again, const Array& first, bool is_nested) const {
    if (!again.defined() || again.shape() != first.shape() || again.dtype() != first.dtype())
      return false;
    if (std::memcmp(again.data(), first.data(), first.bytes()) == 0) return true;
    const double tolerance = is_mixed_ || size_of(first.dtype()) == 2   ? 1e-1
                             : is_nested && first.dtype() == DType::f32 ? 1e-2
                                                                        : 1e-5;
    const Array difference = raw::binary(name, functions::Binary::sub, again, first);
    return !(raw::sum_of_squares(difference, 1) > raw::sum_of_squares(first, tolerance));
  }

  Tensors differentiate(const Backward& b) const {
    std::vector<int> used;
    for (int i = 0; i < std::ssize(made_); ++i) {
      if (b.dy(i).defined()) used.push_back(i);
    }
    // Each gets a new identity, in case it is a captured tensor, which the tape below follows.
    Tensors dy;
    for (const int i : used) dy.push_back(Tape{}.watch(b.dy(i)));

    Tape tape;
    Tensors targets;
    int input = 0;
    for (const auto& [id, x] : captured_) {
      if (!b.needs(input++)) continue;
      LiveTapes::here().all.back()->adopt(id);
      targets.push_back(x);
    }
    const Tensors results = run_again(b);
    Tensor y = results[used[0]];
    if (used.size() > 1) {
      y = scalar(0.0);
      for (std::size_t i = 0; i < used.size(); ++i)
        y += sum(results[used[i]] * dy[i]).to(DType::f64);
      dy = {scalar(1.0)};
    }
    const Tensors found = tape.gradient(y, targets, dy[0], {.allow_unused = true});
    Tensors gradients;
    auto next = found.begin();
    for (int i = 0; i < input; ++i) gradients.push_back(b.needs(i) ? *next++ : Tensor{});
    return gradients;
  }

  std::function<Tensors(const Tensors&)> function_;
  Tensors inputs_;
  bool is_mixed_ = is_mixed_precision();
  std::vector<RandomStream> draws_;
  std::map<Id, Tensor> captured_;  // the op's inputs
  std::map<Id, EarlierValue> refilled_;
  std::vector<std::size_t> made_;  // the results that are its outputs; the others pass by
};

}  // namespace

Tensors recompute(std::function<Tensors(const Tensors&)> function, const Tensors& inputs) {
  if (!function) fail("recompute: the function is empty");
  if (!is_recording() || Place::is_wanted()) return function(inputs);
  return Recomputation::record_first_run(
      std::make_shared<Recomputation>(std::move(function), inputs));
}

Tensor recompute(TensorFunction function, const Tensor& x) {
  if (!function) fail("recompute: the function is empty");
  auto of_list = [function = std::move(function)](const Tensors& in) {
    return Tensors{function(in[0])};
  };
  return recompute(std::move(of_list), Tensors{x})[0];
}

Tensors recompute_steps(std::function<Tensors(const Tensors&, Index)> step, Tensors state,
                        Index count, const RecomputeOptions& options) {
  if (!step) fail("recompute_steps: the function is empty");
  if (count < 0 || options.segment < 0) {
    fail("recompute_steps: the count {} and the segment {} must be 0 or more", count,
         options.segment);
  }
  const Index length = options.segment > 0
                           ? options.segment
                           : static_cast<Index>(std::ceil(std::sqrt(static_cast<double>(count))));
  const auto shared = std::make_shared<const decltype(step)>(std::move(step));
  for (Index begin = 0, end = 0; begin < count; begin = end) {
    end += std::min(length, count - begin);
    const auto segment = [shared, begin, end](Tensors now) {
      for (Index i = begin; i < end; ++i) now = (*shared)(now, i);
      return now;
    };
    state = recompute(segment, state);
  }
  return state;
}

Tensor recompute_steps(std::function<Tensor(const Tensor&, Index)> step, const Tensor& state,
                       Index count, const RecomputeOptions& options) {
  if (!step) fail("recompute_steps: the function is empty");
  auto of_list = [step = std::move(step)](const Tensors& now, Index i) {
    return Tensors{step(now[0], i)};
  };
  return recompute_steps(std::move(of_list), Tensors{state}, count, options)[0];
}

}  // namespace tare
