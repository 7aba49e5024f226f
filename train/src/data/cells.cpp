#include "cells.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "lib/text.hpp"

namespace tare {
namespace {

constexpr std::string_view minus_sign = "−";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take_front(std::string_view& text, std::initializer_list<std::string_view> marks) {
  for (const std::string_view mark : marks) {
    if (text.starts_with(mark)) return text.remove_prefix(mark.size()), true;
  }
  return false;
}

bool take_back(std::string_view& text, std::initializer_list<std::string_view> marks) {
  for (const std::string_view mark : marks) {
    if (text.ends_with(mark)) return text.remove_suffix(mark.size()), true;
  }
  return false;
}

// Appends the whole part's digits. Groups are of three, or of two before the last, as in India.
bool take_digits(std::string_view& text, char decimal, std::string& digits) {
  for (bool is_first = true;; is_first = false) {
    const std::size_t count = std::find_if_not(text.begin(), text.end(), is_digit) - text.begin();
    const std::string_view group = text.substr(0, count);
    digits += group;
    text.remove_prefix(count);
    if (!take_front(text,
                    {decimal == '.' ? "," : ".", " ", "\u00a0", "\u202f", "\u2009", "'", "’"}))
      return is_first || count == 3;
    if (count > 3 || count < (is_first ? 1 : 2) || (is_first && group[0] == '0')) return false;
  }
}

// utf8proc sorts a run of accents in quadratic time, so it gets a long text in pieces. Nothing
// combines with a later ASCII character; where there is none, the cut is between any two.
std::string case_folded(std::string_view text) {
  constexpr std::size_t longest = 512;
  std::string result;
  while (!text.empty()) {
    std::size_t cut = std::min(longest, text.size());
    if (cut < text.size()) {
      while (cut > 0 && (text[cut] & 0x80) != 0) --cut;
      if (cut == 0) cut = longest;
      while (cut < text.size() && (text[cut] & 0xc0) == 0x80) ++cut;
    }
    const std::string piece{text.substr(0, cut)};
    const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> plain{
        utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(piece.c_str())),
        std::free};
    result += plain ? reinterpret_cast<const char*>(plain.get()) : piece.c_str();
    text.remove_prefix(cut);
  }
  return result;
}

}  // namespace

std::string folded(std::string_view cell) {
  std::string text = lowered(cell);
  if (std::any_of(text.begin(), text.end(), [](char c) { return (c & 0x80) != 0; }))
    text = case_folded(text);
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '\t' || c == '\n'; }, ' ');
  text.erase(
      std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
      text.end());
  return std::string{trimmed(text)};
}

std::string abridged(std::string_view cell) {
  constexpr std::size_t longest = 40;
  return printable(cell.substr(0, longest)) + (cell.size() > longest ? "..." : "");
}

bool is_missing(std::string_view cell, const ReadOptions& options) {
  constexpr std::string_view words[] = {"na",  "n/a", "#n/a", "n.a.", "<na>", "nan", "null",
                                        "\\n", "?",   "-",    "--",   "–",    "—"};
  if (cell.empty() ||
      std::find(options.missing.begin(), options.missing.end(), cell) != options.missing.end())
    return true;
  return cell.size() <= 4 && !is_digit(cell.back()) &&
         std::find(std::begin(words), std::end(words), lowered(cell)) != std::end(words);
}

std::optional<double> number_in(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const std::optional<double> plain = parse_number(cell))
      return std::isfinite(*plain) ? plain : std::nullopt;
  }
  if (cell.size() > 80 || std::none_of(cell.begin(), cell.end(), is_digit)) return std::nullopt;

  // A spreadsheet's ways of keeping a number as text.
  if (cell.starts_with("=\"") && cell.ends_with('"')) cell = cell.substr(2, cell.size() - 3);
  take_front(cell, {"'"});
  int minuses = 0;
  bool is_percent = false;
  const std::initializer_list<std::string_view> idle{" ", "\u00a0", "\u202f", "$",
                                                     "€", "£",      "¥",      "₹"};
  for (std::size_t before = 0; before != cell.size();) {
    before = cell.size();
    if (cell.starts_with('(') && cell.ends_with(')')) {
      cell = cell.substr(1, cell.size() - 2);
      ++minuses;
    }
    minuses += take_front(cell, {"-", minus_sign}) || take_back(cell, {"-"}) ? 1 : 0;
    is_percent = is_percent || take_back(cell, {"%"});
    take_front(cell, {"+"});
    take_front(cell, idle);
    take_back(cell, idle);
  }

  std::string plain;
  if (minuses > 1 || !take_digits(cell, decimal, plain)) return std::nullopt;
  if (take_front(cell, {{&decimal, 1}})) plain += '.';
  if (cell.find('.') != std::string_view::npos) return std::nullopt;
  const std::optional<double> value =
      parse_number(plain.append(cell).append(is_percent ? "e-2" : ""));
  if (!value || !std::isfinite(*value)) return std::nullopt;
  return minuses > 0 ? -*value : *value;
}

}  // namespace tare
