#include "table.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "cells.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "recipe.hpp"

namespace tare {
namespace {

constexpr Index most_columns = 65536;
constexpr Index most_cells_left_out = Index{1} << 26;
constexpr Index rows_searched = 200;  // for the header
constexpr int longest_footer = 20;
constexpr std::size_t sample_bytes = 4 << 20;

using Names = std::set<std::string, std::less<>>;

// A header may start as a comment does.
std::string name_key(std::string_view cell) {
  std::string key = folded(trimmed(cell, "# "));
  std::replace(key.begin(), key.end(), '_', ' ');
  return key.empty() ? std::string{cell} : key;
}

Index filled(const Records& records, Index record) {
  Index count = 0;
  for (Index i = 0; i < records.length(record); ++i)
    count += records.cell(record, i).empty() ? 0 : 1;
  return count;
}

struct Header {
  Index record = -1;
  Index matches = 0;
  Index width = 0;
  Index alike = 0;  // later records that are as long

  auto merit() const { return std::tuple{matches, width > 1, alike, width}; }
};

// A title may hold a wanted name too, but it is not as full as the rows below it.
Header find_header(const Records& records, const Names& wanted) {
  const Index last = std::min(records.size(), rows_searched);
  std::map<Index, Index> fullness;
  for (Index record = 0; record < last; ++record) ++fullness[filled(records, record)];
  fullness.erase(0);
  Index usual = 0;
  for (const auto& [cells, count] : fullness)
    usual = usual == 0 || count >= fullness[usual] ? cells : usual;

  Header best;
  Index best_fullness = 0;
  for (Index record = 0; record < last; ++record) {
    const Index width = filled(records, record);
    Index matches = 0;
    for (Index i = 0; i < records.length(record); ++i)
      matches += wanted.contains(name_key(records.cell(record, i))) ? 1 : 0;
    const Index how_full = std::min(width, usual);
    if (width == 0 || (best.record >= 0 &&
                       std::pair{matches, how_full} <= std::pair{best.matches, best_fullness}))
      continue;
    best = {record, matches, width};
    best_fullness = how_full;
  }
  for (Index record = best.record + 1; best.record >= 0 && record < last; ++record)
    best.alike += records.length(record) == records.length(best.record) ? 1 : 0;
  return best;
}

char find_separator(const std::string& name, std::string_view text, const Names& wanted) {
  text = text.substr(0, sample_bytes);
  char best = ',';
  Header best_header;
  for (const char separator : {';', '\t', ',', '|'}) {  // with one column, a comma is in a number
    const Header header = find_header(Records{name, text, separator}, wanted);
    if (best_header.record < 0 || header.merit() > best_header.merit())
      std::tie(best, best_header) = std::pair{separator, header};
  }
  return best;
}

// R writes a name before each row, and no cell for those in the header.
bool has_row_names(const Records& records, Index header) {
  std::set<std::string_view> names;
  for (Index record = header + 1; record < std::min(records.size(), header + rows_searched);
       ++record) {
    if (records.length(record) == 0) continue;
    if (records.length(record) != records.length(header) + 1 ||
        records.cell(record, records.length(header)).empty() ||
        !names.insert(records.cell(record, 0)).second)
      return false;
  }
  return names.size() > 3 && records.length(header) > 1;
}

}  // namespace

Table::Table(const std::string& path, const std::vector<std::string>& wanted,
             const ReadOptions& options)
    : name{path}, separator{options.separator} {
  std::string text = read_text(path, options.encoding);
  const std::string_view first_line =
      trimmed(std::string_view{text}.substr(0, text.find('\n')), "\"");
  if (first_line.size() == 5 && lowered(first_line).starts_with("sep=")) {  // Excel's hint
    if (separator == '\0') separator = first_line[4];
    text.erase(0, text.find('\n'));
  }
  Names keys;
  for (const std::string& column : options.header ? wanted : std::vector<std::string>{})
    keys.insert(name_key(column));
  if (separator == '\0') separator = find_separator(name, text, keys);
  records_ = std::make_unique<Records>(name, text, separator);
  if (records_->ends_inside_quotes)
    fail("{}: row {} opens a quote that is never closed", name, records_->size() + 1);

  const Index header = find_header(*records_, keys).record;
  if (header < 0) fail("{}: there is no table in its first {} rows", name, rows_searched);
  if (records_->length(header) > most_columns)
    fail("{}: it has {} columns; the limit is {}", name, records_->length(header), most_columns);
  if (options.header && has_row_names(*records_, header)) columns.emplace_back();
  for (Index i = 0; i < records_->length(header); ++i) {
    columns.push_back(options.header ? std::string{records_->cell(header, i)}
                                     : std::to_string(i + 1));
    const Index place = std::ssize(columns) - 1;
    places_.emplace(name_key(columns.back()), place);
    if (!exact_places_.emplace(columns.back(), place).second) exact_places_[columns.back()] = -1;
  }
  choose_rows(options.header ? header : -1, options);
  drop_footer(options);
  if (columns.size() == 1) separator = '\0';
}

void Table::choose_rows(Index header, const ReadOptions& options) {
  const Records& records = *records_;
  const Index width = std::ssize(columns);
  Index named = width;
  while (named > 0 && columns[named - 1].empty()) --named;
  Index left_out = 0;  // they cost as much time and memory as others, and no room in the file
  std::vector<Index> short_rows;
  for (Index record = header + 1; record < records.size(); ++record) {
    const Index cells = filled(records, record);
    const bool is_comment = records.cell(record, 0).starts_with("# ") ||
                            (records.cell(record, 0).starts_with('#') && cells == 1 && width > 1);
    bool repeats_header = header >= 0 && width > 1;
    for (Index i = 0; i < width && repeats_header; ++i)
      repeats_header = records.cell(record, i) == records.cell(header, i);
    const bool is_empty =
        cells == 0 && !(width == 1 && records.length(record) == 1);  // "" is a cell
    if (is_empty || (is_comment && records.length(record) != width) || repeats_header) continue;
    for (Index i = width; i < records.length(record); ++i) {
      if (records.cell(record, i).empty()) continue;
      fail("{}: row {} has {} cells, but the {} has {}; a cell that holds '{}' needs quotes", name,
           record + 1, records.length(record), options.header ? "header" : "first row", width,
           separator == '\t' ? "a tab" : std::string(1, separator));
    }
    if (records.length(record) < width && cells > 1 && !columns[records.length(record)].empty())
      short_rows.push_back(record + 1);
    left_out += std::max<Index>(named - records.length(record), 0);
    if (left_out > most_cells_left_out)
      fail("{}: by row {}, rows that end early lack more than 2^26 cells, the limit", name,
           record + 1);
    rows_.push_back(record);
  }
  if (!short_rows.empty())
    note(options,
         fmt::format("{}: rows that end early are taken to end in empty cells: {}, from row {}",
                     name, short_rows.size(), short_rows[0]));
}

// Whether some number in the last row is the sum, or the mean, of the many above it.
bool Table::last_row_sums_up(bool as_mean) const {
  for (Index column = 0; column < std::ssize(columns); ++column) {
    for (const char decimal : {'.', ','}) {
      const std::optional<double> last = number_in(cell(rows() - 1, column), decimal);
      double total = 0;
      double largest = 0;
      Index terms = 0;
      for (Index row = 0; last && row < rows() - 1; ++row) {
        const std::optional<double> value = number_in(cell(row, column), decimal);
        total += value.value_or(0);
        largest = std::max(largest, std::abs(value.value_or(0)));
        terms += value ? 1 : 0;
      }
      const double expected = as_mean ? total / static_cast<double>(terms) : total;
      if (terms >= 5 && (as_mean || std::abs(total) > 3 * largest) &&
          std::abs(*last - expected) <= (as_mean ? 1e-2 : 1e-4) * std::abs(expected))
        return true;
    }
  }
  return false;
}

// Totals, and notes such as "Source: ..." that stand alone in their row.
void Table::drop_footer(const ReadOptions& options) {
  static const Names totals{"total", "totals", "grand total", "sum"};
  for (int dropped = 0; dropped < longest_footer && rows() > 1 && columns.size() > 1; ++dropped) {
    const Index record = rows_.back();
    Index first = 0;
    while (records_->cell(record, first).empty()) ++first;
    const std::string_view text = records_->cell(record, first);
    const std::string word = folded(trimmed(text, ": "));
    const bool is_note =
        filled(*records_, record) == 1 && !number_in(text, '.') && !number_in(text, ',') &&
        (text.find_first_of(" :") != std::string_view::npos || rows_[rows() - 2] != record - 1);
    if (std::any_of(rows_.begin(), rows_.end() - 1,
                    [&](Index other) { return records_->cell(other, first) == text; }))
      return;
    if (!is_note && !totals.contains(word) &&
        !last_row_sums_up(word == "average" || word == "mean"))
      return;
    note(options,
         fmt::format("{}: row {} is left out as a footer: '{}'", name, record + 1, abridged(text)));
    rows_.pop_back();
  }
}

std::optional<Index> Table::find(std::string_view column) const {
  const auto [first, last] = places_.equal_range(name_key(column));
  if (first == last) return std::nullopt;
  if (std::next(first) == last) return first->second;
  if (const auto exact = exact_places_.find(column);
      exact != exact_places_.end() && exact->second >= 0)
    return exact->second;
  fail("{}: columns {} and {} are both named '{}'", name, first->second + 1,
       std::next(first)->second + 1, column);
}

Index Table::at(std::string_view column) const {
  if (const std::optional<Index> found = find(column)) return *found;
  const bool has_numbers = std::any_of(columns.begin(), columns.end(), [](const std::string& c) {
    return c != "1" && number_in(c, '.');
  });
  fail("{}: there is no column '{}'; it has {}{}", name, column, column_list(),
       has_numbers && columns[0] != "1"
           ? "; if it has no header, add --no-header and name columns 1, 2 and so on"
           : "");
}

std::string Table::column_list() const {
  constexpr std::size_t most_listed = 30;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(columns.size(), most_listed); ++i)
    names.push_back("'" + abridged(columns[i]) + "'");
  return fmt::format("{}{}", fmt::join(names, ", "),
                     columns.size() > most_listed ? " and more" : "");
}

void Table::refuse(Index row, Index column, std::string_view rest) const {
  fail("{}: row {}, column '{}': '{}' {}", name, row_number(row), columns[column],
       abridged(cell(row, column)), rest);
}

}  // namespace tare
