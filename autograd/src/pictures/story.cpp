#include "story.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tare/arithmetic.hpp>

#include "../rule_call.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "notation.hpp"

namespace tare {
namespace {

constexpr std::size_t no_card = -1;

// "a = b = c", without the terms that are empty or repeat the one before.
std::string equation(std::vector<std::string> terms) {
  std::erase(terms, "");
  terms.erase(std::unique(terms.begin(), terms.end()), terms.end());
  return fmt::format("{}", fmt::join(terms, " = "));
}

class Teller {
 public:
  explicit Teller(const Trace& trace)
      : trace_{trace}, names_(trace.values.size()), cards_(trace.values.size(), no_card) {
    for (const TracedValue& value : trace.values) taken_.insert(value.name);
    hide_inner_steps();
  }

  Story tell() && {
    for (const TracedStep& step : trace_.steps) {
      if (!hidden_.contains(&step)) forward(step);
    }
    if (trace_.result != no_slot) backward();
    std::stable_partition(story_.beats.begin(), story_.beats.end(),
                          [](const Beat& beat) { return beat.part == "Inputs"; });
    return std::move(story_);
  }

 private:
  // An op may compute its value with other ops, on constants. Those steps are its own business.
  void hide_inner_steps() {
    std::vector<bool> is_shown(trace_.values.size());
    std::vector<bool> is_inner(trace_.values.size());
    std::set<const void*> adopted;
    if (trace_.result != no_slot) is_shown[trace_.result] = true;
    for (auto step = trace_.steps.rbegin(); step != trace_.steps.rend(); ++step) {
      const bool hides = std::all_of(step->outputs.begin(), step->outputs.end(), [&](Slot y) {
        const TracedValue& value = trace_.values[y];
        return !value.is_followed && !is_shown[y] &&
               (is_inner[y] || adopted.contains(value.value.data()));
      });
      if (hides) hidden_.insert(&*step);
      for (const Slot x : step->inputs) {
        if (x != no_slot) (hides ? is_inner : is_shown)[x] = true;
      }
      for (const Slot y : step->outputs) adopted.insert(trace_.values[y].value.data());
    }
  }

  std::string fresh_name(const std::string& stem) {
    std::string name;
    do name = stem + std::to_string(++counts_[stem]);
    while (taken_.contains(name));
    return name;
  }

  static bool is_number(const TracedValue& value) {
    return value.shape.rank() == 0 && value.value.defined();
  }

  static std::string value_text(const TracedValue& value) {
    if (is_number(value)) return values_text(value.value);
    return fmt::format("{} {}{}", value.dtype, value.shape,
                       value.value.defined() ? ": " + values_text(value.value) : "");
  }

  void add_card(Slot slot, Card::Kind kind, const std::string& title,
                std::vector<std::size_t> sources) {
    const TracedValue& value = trace_.values[slot];
    cards_[slot] = story_.cards.size();
    story_.cards.push_back({kind, title, value_text(value),
                            value.gradient.defined() ? "grad " + values_text(value.gradient) : "",
                            std::move(sources)});
  }

  // A leaf gets its card when it is first used; a plain number gets none.
  const std::string& name_of(Slot slot, bool needs_card = false) {
    static const std::string none = "none";
    if (slot == no_slot) return none;
    if (!names_[slot].empty() && (cards_[slot] != no_card || !needs_card)) return names_[slot];
    const TracedValue& value = trace_.values[slot];
    if (value.copy_of != no_slot && cards_[value.copy_of] != no_card) {
      names_[slot] = "stop_gradient(" + names_[value.copy_of] + ")";
      add_card(slot, Card::Kind::constant, names_[slot], {cards_[value.copy_of]});
      return names_[slot];
    }
    if (value.name.empty() && !value.is_followed && is_number(value) && !needs_card)
      return names_[slot] = values_text(value.value);
    names_[slot] =
        value.name.empty() ? fresh_name(value.is_followed ? "x" : "c") : printable(value.name);
    add_card(slot, value.is_followed ? Card::Kind::input : Card::Kind::constant, names_[slot], {});
    story_.beats.push_back({"Inputs", {names_[slot] + " = " + value_text(value)}, {cards_[slot]}});
    return names_[slot];
  }

  // The operands' names, and their numbers if all are numbers.
  std::pair<std::vector<std::string>, std::vector<std::string>> operands_of(
      const TracedStep& step) {
    std::vector<std::string> names;
    std::vector<std::string> numbers;
    for (const Slot x : step.inputs) {
      names.push_back(name_of(x));
      if (x != no_slot && is_number(trace_.values[x]))
        numbers.push_back(values_text(trace_.values[x].value));
    }
    if (numbers.size() != names.size() || step.outputs.size() != 1) numbers.clear();
    return {names, numbers};
  }

  std::string heading(const TracedStep& step) {
    std::vector<std::string> results;
    for (const Slot y : step.outputs) results.push_back(names_[y]);
    return fmt::format("{} = {}", fmt::join(results, ", "),
                       call_text(step, operands_of(step).first));
  }

  void forward(const TracedStep& step) {
    if (step.op == "watch" && !step.operation && trace_.values[step.inputs[0]].step == no_slot) {
      name_of(step.outputs[0]);
      return;
    }
    const auto [operands, numbers] = operands_of(step);
    Beat beat{"Forward"};
    std::vector<std::size_t> sources;
    for (const Slot x : step.inputs) {
      if (x == no_slot || cards_[x] == no_card) continue;
      sources.push_back(cards_[x]);
      if (trace_.values[x].copy_of != no_slot) beat.cards.push_back(cards_[x]);
    }
    std::vector<std::string> values;
    for (const Slot y : step.outputs) {
      const TracedValue& value = trace_.values[y];
      names_[y] = !value.name.empty()                           ? printable(value.name)
                  : y == trace_.result && !taken_.contains("y") ? "y"
                                                                : fresh_name("t");
      add_card(y, Card::Kind::result, names_[y] + " = " + call_text(step, operands), sources);
      beat.cards.push_back(cards_[y]);
      values.push_back(value_text(value));
    }
    std::string line = equation(
        {heading(step), numbers.empty() || numbers == operands ? "" : call_text(step, numbers),
         fmt::format("{}", fmt::join(values, "; "))});
    if (const std::string place = step.place.text(); !place.empty())
      line += "  (" + printable(place.substr(2)) + ")";
    beat.lines.push_back(line);
    story_.beats.push_back(std::move(beat));
  }

  // What the op's own rule gives for dy = 1.
  static std::string local_derivative(const TracedStep& step, std::size_t input,
                                      const TracedValue& y) {
    const NoRecord pause;
    Needs needs(step.inputs.size());
    needs[input] = 1;
    const Tensors dy{ones(y.shape, y.dtype)};
    const Tensor slope = RuleCall{*step.operation, dy, needs}.run()[input];
    return slope.defined() ? values_text(slope.value()) : "0";
  }

  void pass_on(const TracedStep& step, std::size_t i, Beat& beat) {
    const Slot x = step.inputs[i];
    const TracedValue& y = trace_.values[step.outputs[0]];
    const std::string& result = names_[step.outputs[0]];
    const auto [operands, numbers] = operands_of(step);
    const std::string formula = derivative_text(step, i, operands, result);
    const std::string symbol = fmt::format("d{}/d{}", result, names_[x]);
    const std::string contribution = values_text(step.contributions[i]);

    std::string line;
    if (step.outputs.size() == 1 && is_number(y)) {
      const std::string slope = local_derivative(step, i, y);
      beat.lines.push_back(
          "  " +
          equation({symbol, formula,
                    numbers.empty() ? "" : derivative_text(step, i, numbers, values_text(y.value)),
                    slope}));
      line = equation({fmt::format("grad {} * {}", result, symbol),
                       values_text(y.gradient) + " * " + as_factor(slope), contribution});
    } else if (!formula.empty()) {
      beat.lines.push_back("  " + symbol + " = " + formula + ", element by element");
      line =
          fmt::format("grad {} * {}{} = {}", result, symbol,
                      trace_.values[x].shape == y.shape ? "" : ", summed over the broadcast axes",
                      contribution);
    } else {
      line = contribution + ", from its rule";
    }

    const NoRecord pause;
    Tensor& total = totals_[x];
    const bool adds = total.defined();
    total = adds ? total + step.contributions[i] : step.contributions[i];
    beat.lines.push_back(fmt::format("  grad {} += {}{}", names_[x], line,
                                     adds ? ", which makes " + values_text(total.value()) : ""));
    beat.cards.push_back(cards_[x]);
    beat.gradients.emplace_back(cards_[x], "grad " + values_text(total.value()));
  }

  void backward() {
    const std::string result = name_of(trace_.result, true);
    const TracedValue& y = trace_.values[trace_.result];
    const std::string seed = values_text(y.gradient);
    const bool is_plain = y.gradient.size() == 1 && y.gradient.item() == 1;
    story_.legend =
        is_plain ? fmt::format("grad v is d{}/dv", result)
                 : fmt::format("grad v is the derivative of sum({0} * grad {0}) by v", result);
    const std::size_t card = cards_[trace_.result];
    story_.beats.push_back(
        {"Backward", {"grad " + result + " = " + seed}, {card}, {{card, "grad " + seed}}});

    for (auto step = trace_.steps.rbegin(); step != trace_.steps.rend(); ++step) {
      if (step->contributions.empty()) continue;
      Beat beat{"Backward", {heading(*step)}, {cards_[step->outputs[0]]}};
      for (std::size_t i = 0; i < step->contributions.size(); ++i) {
        if (step->contributions[i].defined()) pass_on(*step, i, beat);
      }
      story_.beats.push_back(std::move(beat));
    }

    Beat last{"Gradients"};
    for (std::size_t slot = 0; slot < cards_.size(); ++slot) {
      if (cards_[slot] == no_card || story_.cards[cards_[slot]].kind != Card::Kind::input) continue;
      const Array& gradient = trace_.values[slot].gradient;
      last.lines.push_back(
          (is_plain ? "d" + result + "/d" : "grad ") + names_[slot] +
          (gradient.defined() ? " = " + values_text(gradient) : ": no gradient reaches it"));
      last.cards.push_back(cards_[slot]);
    }
    if (!last.lines.empty()) story_.beats.push_back(std::move(last));
  }

  const Trace& trace_;
  Story story_;
  std::vector<std::string> names_;
  std::vector<std::size_t> cards_;
  std::set<std::string> taken_;
  std::map<std::string, int> counts_;
  std::set<const TracedStep*> hidden_;
  std::map<Slot, Tensor> totals_;
};

}  // namespace

Story tell(const Trace& trace) { return Teller{trace}.tell(); }

}  // namespace tare
