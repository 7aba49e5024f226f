#include "csv.hpp"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <memory>

#ifdef TARE_HAS_CSV
#include <csv.h>
#endif

#include "lib/fail.hpp"
#include "lib/file.hpp"
#include "lib/text.hpp"

namespace tare {
namespace {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

[[maybe_unused]] std::string_view without_space(std::string_view cell) {
  constexpr std::string_view no_break_space = "\xc2\xa0";
  for (cell = trimmed(cell); cell.starts_with(no_break_space);) cell = trimmed(cell.substr(2));
  while (cell.ends_with(no_break_space)) cell = trimmed(cell.substr(0, cell.size() - 2));
  return cell;
}

}  // namespace

std::string read_text(const std::filesystem::path& path, const std::string& encoding) {
  std::string bytes = read_file(path);
  const bool is_marked_utf16 =
      encoding == "utf-8" && (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"));
  iconv_t opened = iconv_open("UTF-8", is_marked_utf16 ? "UTF-16" : encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    fail("{}: there is no encoding '{}'", path.string(), encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter{opened, iconv_close};

  std::string text;
  text.reserve(bytes.size());
  char* next = bytes.data();
  bool after_return = false;
  for (std::size_t left = bytes.size(); left > 0;) {
    char piece[1 << 14];
    char* end = piece;
    std::size_t room = sizeof piece;
    bool is_bad =
        iconv(opened, &next, &left, &end, &room) == static_cast<std::size_t>(-1) && errno != E2BIG;
    char* const nul = std::find(piece, end, '\0');
    is_bad = is_bad || nul != end;
    for (const char c : std::span{piece, nul}) {
      if (c != '\n' || !after_return) text += c == '\r' ? '\n' : c;
      after_return = c == '\r';
    }
    if (is_bad) {
      fail(
          "{}: line {} is not {} text; save it as CSV in UTF-8, or name its --encoding, such as "
          "windows-1252",
          path.string(), std::count(text.begin(), text.end(), '\n') + 1, encoding);
    }
    if (text.size() > std::size_t{1} << 31)
      fail("{}: it is past the limit of 2 GiB as UTF-8", path.string());
  }
  std::string_view rest = text;
  while (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  text.erase(0, text.size() - rest.size());
  return text;
}

#ifdef TARE_HAS_CSV

Records::Records(const std::string&, std::string_view text, char separator, bool spaces_alone)
    : separator_{separator}, spaces_alone_{spaces_alone} {
  std::string without_tabs{separator == blanks && !spaces_alone ? text : ""};
  std::replace(without_tabs.begin(), without_tabs.end(), '\t', blanks);
  if (!without_tabs.empty()) text = without_tabs;

  // Room for the most that there can be, so that nothing throws inside libcsv.
  const auto lines = static_cast<std::size_t>(std::count(text.begin(), text.end(), '\n')) + 2;
  text_.reserve(text.size());
  starts_.reserve(lines);
  ends_.reserve(lines + std::count(text.begin(), text.end(), separator));

  // A record whose quotes break the rules, as in 5" pipe or "Big" Jim, is one line.
  while (!text.empty()) {
    const std::size_t line = std::min(text.find('\n'), text.size() - 1) + 1;
    std::size_t used = add_record(text, Quotes::strict);
    if (ends_inside_quotes) return;
    if (used == 0) used = add_record(text.substr(0, line), Quotes::lenient);
    if (used == 0) used = add_record(text.substr(0, line), Quotes::ignored);
    text.remove_prefix(used);
  }
}

std::size_t Records::add_record(std::string_view text, Quotes quotes) {
  const auto on_cell = [](void* cell, std::size_t size, void* data) {
    Records& records = *static_cast<Records*>(data);
    if (records.separator_ == blanks && (records.spaces_alone_ ? size == 0 : cell == nullptr))
      return;
    if (cell != nullptr) records.text_ += without_space({static_cast<const char*>(cell), size});
    records.ends_.push_back(static_cast<std::uint32_t>(records.text_.size()));
  };
  const auto on_record = [](int, void* data) {
    Records& records = *static_cast<Records*>(data);
    records.starts_.push_back(static_cast<std::uint32_t>(records.ends_.size() - 1));
  };
  csv_parser parser{};
  csv_init(&parser,
           CSV_REPALL_NL | CSV_EMPTY_IS_NULL | (quotes == Quotes::strict ? CSV_STRICT : 0));
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> cleanup{&parser, csv_free};
  csv_set_delim(&parser, static_cast<unsigned char>(separator_));
  csv_set_quote(&parser, quotes == Quotes::ignored ? '\0' : '"');
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });

  const Index before = size();
  std::size_t used = 0;
  while (size() == before && used < text.size()) {
    const std::size_t length = std::min(text.find('\n', used), text.size() - 1) + 1 - used;
    csv_set_blk_size(&parser, used + length + 2);
    if (csv_parse(&parser, &text[used], length, on_cell, on_record, this) != length) break;
    used += length;
  }
  if (csv_error(&parser) == CSV_ENOMEM) throw std::bad_alloc{};
  if (size() == before && used == text.size()) {
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL);
    if (csv_fini(&parser, on_cell, on_record, this) == 0) return used;
    ends_inside_quotes = quotes == Quotes::strict;
  }
  if (size() > before) return used;
  ends_.resize(starts_.back() + 1);
  text_.resize(ends_.back());
  return 0;
}

#else

Records::Records(const std::string& name, std::string_view, char, bool) {
  fail("{}: this build cannot read tables; install libcsv (libcsv-dev) and build tare again", name);
}

#endif

Index Records::filled(Index record) const {
  Index count = 0;
  for (Index i = 0; i < length(record); ++i) count += cell(record, i).empty() ? 0 : 1;
  return count;
}

std::string_view Records::cell(Index record, Index column) const {
  if (column >= length(record)) return {};
  const std::size_t at = starts_[record] + column;
  return std::string_view{text_}.substr(ends_[at], ends_[at + 1] - ends_[at]);
}

}  // namespace tare
