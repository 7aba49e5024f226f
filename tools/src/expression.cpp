// sum     = product {("+" | "-") product}
// product = signed {("*" | "/") signed}
// signed  = ("-" | "+") signed | atom [("^" | "**") signed]
// atom    = number | name | name "(" sum {"," sum} ")" | "(" sum ")"
#include "tools/expression.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numbers>
#include <tare/tare.hpp>

#include "autograd/identity.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace tare {
namespace {

using T = const Tensor&;

// A plain number as the exponent makes the simpler op.
Tensor power(T base, T exponent) {
  return exponent.rank() == 0 && Identity::of(exponent) == 0 ? pow(base, exponent.item())
                                                             : pow(base, exponent);
}

// By name, and then by the number of arguments.
using Functions =
    std::map<std::string, std::map<std::size_t, std::function<Tensor(const Tensors&)>>,
             std::less<>>;

// It takes no indices and no image, and one of its samples does without each attribute that has no
// default.
bool needs_only_numbers(const Op& op) {
  for (const auto& [name, role] : op.inputs) {
    if (role == Role::constant) return false;
  }
  for (const AttributeSpec& attribute : op.attributes) {
    const auto sets_it = [&](const Sample& sample) {
      return op.settings(sample.settings).has(attribute.name);
    };
    if (attribute.name == "layout" ||
        (!attribute.fallback && std::ranges::all_of(op.samples, sets_it)))
      return false;
  }
  return true;
}

// The catalogue's ops, and a few other spellings.
Functions make_functions() {
  Functions all;
  for (const Op& op : catalogue()) {
    if (!needs_only_numbers(op)) continue;
    const auto is_required = [](const InputSpec& input) { return input.role == Role::required; };
    const auto count = std::ranges::count_if(op.inputs, is_required);
    all[std::string{op.name}][count] = [&op](const Tensors& arguments) {
      Named inputs;
      for (std::size_t i = 0; i < arguments.size(); ++i)
        inputs.emplace(op.inputs[i].name, arguments[i]);
      return op.call(inputs, op.settings({}))("y");
    };
  }
  all["ln"] = all["log"];
  for (const std::string name : {"sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"})
    all["arc" + name] = all["a" + name];
  all["clamp"][3] = all["clamp_tensor"][3];
  all["polygamma"][2] = [](const Tensors& x) {
    const std::string n = fmt::format("n={}", x[0].item());
    const Op& op = find_op("polygamma");
    return op.call({{"x", x[1]}}, op.settings({n}))("y");
  };
  all["max"][2] = all["maximum"][2];
  all["min"][2] = all["minimum"][2];
  all["pow"][2] = [](const Tensors& x) { return power(x[0], x[1]); };
  all["floor"][1] = [](const Tensors& x) { return floor(x[0]); };
  all["stop_gradient"][1] = [](const Tensors& x) { return stop_gradient(x[0]); };
  return all;
}

const Functions& known_functions() {
  static const Functions all = make_functions();
  return all;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) {
  return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0;
}
bool is_in_name(char c) { return starts_name(c) || is_digit(c); }

class Parser {
 public:
  Parser(std::string_view text, const Named& variables) : text_{text}, variables_{variables} {}

  Tensor whole() {
    Tensor value = sum_of_terms();
    if (peek() == ')') refuse(at_, "this ')' closes nothing");
    if (at_ < text_.size()) refuse(at_, "an operator is missing here: one of + - * / ^");
    return value;
  }

 private:
  [[noreturn]] void refuse(std::size_t where, const std::string& why) const {
    throw ExpressionError{why, text_, where};
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(std::string_view token) {
    peek();
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  // An op's own refusal, of shapes say, is shown where the op stands.
  template <class Apply>
  Tensor applying(std::size_t where, const Apply& apply) const {
    try {
      return apply();
    } catch (const Error& error) {
      refuse(where, error.what());
    }
  }

  Tensor sum_of_terms() {
    Tensor value = product();
    for (char sign = peek(); sign == '+' || sign == '-'; sign = peek()) {
      const std::size_t where = at_++;
      const Tensor term = product();
      value = applying(where, [&] { return sign == '+' ? value + term : value - term; });
    }
    return value;
  }

  Tensor product() {
    Tensor value = signed_power();
    for (char sign = peek(); sign == '*' || sign == '/'; sign = peek()) {
      const std::size_t where = at_++;
      const Tensor factor = signed_power();
      value = applying(where, [&] { return sign == '*' ? value * factor : value / factor; });
    }
    return value;
  }

  Tensor signed_power() {
    peek();
    if (depth_++ > deepest_expression)
      refuse(at_, fmt::format("it nests deeper than {}, the limit", deepest_expression));
    Tensor value;
    if (take("-")) {
      value = signed_power();
      value = Identity::of(value) == 0 && value.rank() == 0 ? scalar(-value.item()) : -value;
    } else if (take("+")) {
      value = signed_power();
    } else {
      value = atom();
      peek();
      const std::size_t where = at_;
      if (take("^") || take("**")) {
        const Tensor exponent = signed_power();
        value = applying(where, [&] { return power(value, exponent); });
      }
    }
    --depth_;
    return value;
  }

  Tensors in_parentheses(bool is_call) {
    const std::size_t open = at_ - 1;
    Tensors values{sum_of_terms()};
    while (is_call && take(",")) values.push_back(sum_of_terms());
    if (take(")")) return values;
    if (at_ == text_.size()) refuse(open, "this '(' is never closed");
    refuse(at_, "an operator or ')' is missing here");
  }

  Tensor number() {
    const std::size_t start = at_;
    while (at_ < text_.size() && (is_digit(text_[at_]) || text_[at_] == '.')) ++at_;
    const std::size_t digits = text_.find_first_not_of("+-", at_ + 1);
    if (lowered(text_.substr(at_, 1)) == "e" && digits <= at_ + 2 && digits < text_.size() &&
        is_digit(text_[digits]))
      at_ = std::min(text_.find_first_not_of("0123456789", digits), text_.size());
    const std::optional<double> value = parse_number(text_.substr(start, at_ - start));
    if (!value || std::isinf(*value)) refuse(start, "this is not a number that f64 holds");
    return scalar(*value);
  }

  Tensor call(std::size_t start, const std::string& name) {
    const auto found = known_functions().find(name);
    if (found == known_functions().end()) {
      std::vector<std::string> names;
      for (const auto& entry : known_functions()) names.push_back(entry.first);
      refuse(start,
             fmt::format("there is no function '{}'; there are {}", name, fmt::join(names, ", ")));
    }
    const Tensors x = in_parentheses(true);
    if (found->second.contains(x.size()))
      return applying(start, [&] { return found->second.at(x.size())(x); });
    refuse(start,
           fmt::format("{} does not take {} argument{}", name, x.size(), x.size() == 1 ? "" : "s"));
  }

  Tensor atom() {
    const char first = peek();
    const std::size_t start = at_;
    if (take("(")) return in_parentheses(false)[0];
    if (is_digit(first) || first == '.') return number();
    if (!starts_name(first)) refuse(start, "a number, a name or '(' is missing here");
    while (at_ < text_.size() && is_in_name(text_[at_])) ++at_;
    const std::string name{text_.substr(start, at_ - start)};
    if (!variables_.contains(name) && take("(")) return call(start, lowered(name));
    if (variables_.contains(name)) return variables_(name);
    if (name == "pi" || name == "e")
      return scalar(name == "pi" ? std::numbers::pi : std::numbers::e);
    refuse(start, known_functions().contains(name)
                      ? fmt::format("{0} is a function; write {0}(x)", name)
                      : fmt::format("{0} has no value; give one as {0}=1", name));
  }

  std::string_view text_;
  const Named& variables_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

std::size_t characters_in(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

ExpressionError::ExpressionError(const std::string& message, std::string_view whole,
                                 std::size_t offset)
    : Error{fmt::format("trace: at character {}, {}", characters_in(whole.substr(0, offset)) + 1,
                        message)} {
  constexpr std::size_t reach = 60;
  std::string text{whole};
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  const std::size_t first = offset > reach ? offset - reach : 0;
  const std::string before =
      (first > 0 ? "..." : "") + printable(text.substr(first, offset - first));
  pointer = fmt::format("  {}{}{}\n  {:{}}^\n", before, printable(text.substr(offset, reach)),
                        text.size() > offset + reach ? "..." : "", "", characters_in(before));
}

Tensor evaluate_expression(std::string_view text, const Named& variables) {
  if (text.size() > longest_expression)
    throw ExpressionError{
        fmt::format("it is longer than {} characters, the limit", longest_expression), text,
        longest_expression};
  return Parser{text, variables}.whole();
}

std::pair<std::string, Tensor> parse_variable(std::string_view word) {
  const std::size_t equals = std::min(word.find('='), word.size());
  const std::string_view name = trimmed(word.substr(0, equals));
  if (equals == word.size() || name.empty() || !starts_name(name[0]) ||
      !std::all_of(name.begin(), name.end(), is_in_name))
    fail("trace: '{}' is not NAME=VALUE, with a name of letters, digits and _", word);
  const std::string_view given = trimmed(word.substr(equals + 1));
  const bool is_list = given.starts_with('[') && given.ends_with(']');
  std::vector<double> values;
  for (std::string_view rest = is_list ? given.substr(1, given.size() - 2) : given;;) {
    const std::size_t comma = std::min(rest.find(','), rest.size());
    const std::optional<double> value = parse_number(trimmed(rest.substr(0, comma)));
    if (!value || !std::isfinite(*value))
      fail("trace: {} is '{}', not a finite number or a list such as [1,2,3]", name, given);
    values.push_back(*value);
    if (comma == rest.size()) break;
    rest.remove_prefix(comma + 1);
  }
  if (!is_list && values.size() == 2 && given.find('.') == std::string_view::npos)
    fail("trace: {0}={1} could be one number or two; write a decimal point, or {0}=[{1}]", name,
         given);
  return {std::string{name}, is_list || values.size() > 1 ? tensor(values) : scalar(values[0])};
}

}  // namespace tare
