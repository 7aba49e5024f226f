#include "notation.hpp"

#include <fmt/ranges.h>

#include <map>

#include "lib/fail.hpp"
#include "lib/functions.hpp"
#include "lib/raw.hpp"
#include "lib/text.hpp"

namespace tare {
namespace {

// A and B stand for the operands, Y for the result and P for the op's first attribute.
struct Notation {
  std::string_view call;  // empty for a plain function
  std::vector<std::string_view> derivatives;
  std::size_t parameters;
};

template <class F>
Notation notation_of_function() {
  Notation notation{};
  if constexpr (requires { F::call; }) notation.call = F::call;
  if constexpr (requires { F::derivative; }) notation.derivatives.push_back(F::derivative);
  if constexpr (requires { F::by_second; }) notation.derivatives.push_back(F::by_second);
  if constexpr (!std::is_empty_v<F>) notation.parameters = sizeof(F) / sizeof(double);
  return notation;
}

template <class... F>
std::map<std::string_view, Notation> notations_of(const std::tuple<F...>& /*functions*/) {
  return {{F::name, notation_of_function<F>()}...};
}

const Notation* notation_of(const TracedStep& step) {
  static const auto table = notations_of(std::tuple_cat(functions::OfOne{}, functions::OfTwo{}));
  const auto found = table.find(step.op);
  // A user's op may share a name with one of these, but then seldom its form.
  const bool fits = found != table.end() &&
                    found->second.derivatives.size() == step.inputs.size() &&
                    step.attributes.size() == found->second.parameters;
  return fits ? &found->second : nullptr;
}

std::string fill(std::string_view form, const TracedStep& step,
                 const std::vector<std::string>& operands, const std::string& result) {
  std::string text;
  for (std::size_t i = 0; i < form.size(); ++i) {
    const char c = form[i];
    const std::string word = c == 'A'   ? operands[0]
                             : c == 'B' ? operands[1]
                             : c == 'Y' ? result
                             : c == 'P' ? step.attributes[0].text()
                                        : "";
    const bool leads = (i == 0 || form[i - 1] == '(') && form.substr(i + 1, 1) != "^";
    text += word.empty() ? std::string(1, c) : leads ? word : as_factor(word);
  }
  return text;
}

}  // namespace

std::string as_factor(const std::string& text) {
  return text.starts_with('-') ? "(" + text + ")" : text;
}

std::string values_text(const Array& x) {
  constexpr Index most_shown = 6;
  const Index count = x.size() > most_shown ? most_shown / 2 : x.size();
  std::vector<std::string> words;
  const Array first = raw::read_slice(x.reshape({x.size()}), {0, 0, count, 1});
  for (const double value : first.to_vector<double>())
    words.push_back(fmt::format("{:.{}g}", value + 0.0, x.rank() == 0 ? 6 : 4));
  if (x.rank() == 0) return words[0];
  if (count < x.size()) words.emplace_back("...");
  return fmt::format("[{}]", fmt::join(words, ", "));
}

std::string call_text(const TracedStep& step, const std::vector<std::string>& operands) {
  const Notation* const notation = notation_of(step);
  if (notation != nullptr && !notation->call.empty())
    return fill(notation->call, step, operands, "");
  std::vector<std::string> words = operands;
  for (const Attribute& attribute : step.attributes) {
    const bool says_nothing = attribute.name == "keepdim"
                                  ? attribute.text() == "false"
                                  : attribute.name == "axes" && attribute.text() == "[]";
    if (!says_nothing) words.push_back(printable(attribute.name + "=" + attribute.text()));
  }
  return fmt::format("{}({})", printable(step.op), fmt::join(words, ", "));
}

std::string derivative_text(const TracedStep& step, std::size_t input,
                            const std::vector<std::string>& operands, const std::string& result) {
  const Notation* const notation = notation_of(step);
  return notation != nullptr ? fill(notation->derivatives[input], step, operands, result) : "";
}

}  // namespace tare
