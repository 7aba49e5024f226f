// A table as examples: numbers and dates are standardised, and text is one input for each value.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_map>

#include "cells.hpp"
#include "columns.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "sources.hpp"
#include "targets.hpp"

namespace tare {
namespace {

using Kind = Feature::Kind;

constexpr std::size_t most_categories = 100;

std::string category_of(std::string_view cell, const ReadOptions& options) {
  return is_missing(cell, options) ? "" : folded(cell);
}

// The most frequent values, of those that come more than once.
std::vector<std::string> categories_of(const Table& table, Index column,
                                       std::span<const Index> rows, const ReadOptions& options) {
  std::unordered_map<std::string, Index> counts;
  for (const Index row : rows) ++counts[category_of(table.cell(row, column), options)];
  std::vector<std::pair<Index, std::string>> common;
  for (const auto& [text, count] : counts) {
    if (!text.empty() && count > 1) common.emplace_back(-count, text);
  }
  std::sort(common.begin(), common.end());
  common.resize(std::min(common.size(), most_categories));
  std::vector<std::string> categories;
  categories.reserve(common.size());
  for (auto& entry : common) categories.push_back(std::move(entry.second));
  std::sort(categories.begin(), categories.end());
  return categories;
}

// Fills one feature's inputs, which lie `stride` apart, and says what it had to make up.
void encode(const Table& table, const Columns& columns, const Feature& feature,
            std::span<const Index> rows, float* inputs, Index stride, const ReadOptions& options) {
  const Index column = table.at(feature.name);
  const std::vector<double> values =
      feature.kind != Kind::text ? columns.values(column, feature.kind) : std::vector<double>{};
  std::vector<Index> empty;
  std::vector<Index> unknown;
  for (const Index row : rows) {
    if (feature.kind == Kind::text) {
      const std::string text = category_of(table.cell(row, column), options);
      const auto found =
          std::lower_bound(feature.categories.begin(), feature.categories.end(), text);
      if (found != feature.categories.end() && *found == text) {
        inputs[found - feature.categories.begin()] = 1;
      } else {
        (text.empty() ? empty : unknown).push_back(row);
      }
    } else if (std::isnan(values[row])) {
      empty.push_back(row);
    } else if (!(std::abs(*inputs = static_cast<float>(feature.scaling(values[row]))) < 1e15)) {
      table.refuse(row, column, "is too far from the values that the model is trained on");
    }
    inputs += stride;
  }
  const std::string where = fmt::format("{}: column '{}'", table.name, feature.name);
  if (!empty.empty()) {
    note(options,
         fmt::format("{} has {} empty or missing cell{}, from row {}; filled with {}", where,
                     empty.size(), empty.size() > 1 ? "s" : "", table.row_number(empty[0]),
                     feature.kind == Kind::number
                         ? fmt::format("the mean, {:.6g}", feature.scaling.mean)
                     : feature.kind == Kind::date ? "the mean date"
                                                  : "none of its values"));
  }
  if (!unknown.empty()) {
    note(options,
         fmt::format("{} has {} cell{} with a value that is rare or not among the training rows, "
                     "such as '{}' in row {}; taken as empty",
                     where, unknown.size(), unknown.size() > 1 ? "s" : "",
                     abridged(table.cell(unknown[0], column)), table.row_number(unknown[0])));
  }
}

Examples encode_rows(const std::shared_ptr<const Table>& table, const Columns& columns,
                     const Recipe& recipe, const std::vector<Index>& rows,
                     const ReadOptions& options) {
  const Index width = recipe.example[0];
  Examples examples{room_for_inputs(table->name, {rows.size(), width}, DType::f32)};
  const std::span<float> inputs = examples.inputs.writable<float>();
  std::fill(inputs.begin(), inputs.end(), 0.F);
  Index first = 0;
  for (const Feature& feature : recipe.features) {
    encode(*table, columns, feature, rows, inputs.data() + first, width, options);
    first += feature.width();
  }
  examples.legend.row_name = [table, rows](Index row) {
    return fmt::format("row {}", table->row_number(rows.at(row)));
  };
  examples.legend.row_text = [table, rows](Index row) {
    std::vector<std::string> cells;
    for (Index column = 0; column < std::min<Index>(std::ssize(table->columns), 16); ++column) {
      const std::string_view cell = table->cell(rows.at(row), column);
      if (!cell.empty()) cells.push_back(abridged(table->columns[column]) + ": " + abridged(cell));
    }
    return fmt::format("{}", fmt::join(cells, "; "));
  };
  return examples;
}

// Spellings that differ only in case are one class, under the commonest; but a lone a is not A.
Labelled text_labels(const Table& table, Index column, const std::vector<Index>& rows,
                     const DataOptions& options) {
  const auto key_of = [](std::string_view cell) {
    return cell.size() == 1 ? std::string{cell} : folded(cell);
  };
  std::map<std::string, std::map<std::string_view, Index>> spellings;
  for (const Index row : rows)
    ++spellings[key_of(table.cell(row, column))][table.cell(row, column)];
  std::vector<std::string> classes;
  std::map<std::string, Index> numbers;
  std::vector<std::string_view> lone;
  for (const auto& [key, counts] : spellings) {
    numbers[key] = std::ssize(classes);
    classes.emplace_back(
        std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) {
          return a.second < b.second;
        })->first);
    if (counts.size() == 1 && counts.begin()->second == 1) lone.push_back(counts.begin()->first);
    if (counts.size() > 1)
      note(options.read,
           fmt::format("{}: the labels '{}' and '{}' are taken as one class", table.name,
                       abridged(counts.begin()->first), abridged(counts.rbegin()->first)));
  }
  if (!lone.empty())
    note(options.read,
         fmt::format("{}: labels that come only once, and may be misspelt: {}, such as '{}'",
                     table.name, lone.size(), abridged(lone[0])));
  std::vector<Index> labels;
  labels.reserve(rows.size());
  for (const Index row : rows) labels.push_back(numbers[key_of(table.cell(row, column))]);
  if (options.task == Task::regress)
    table.refuse(rows[0], column, "is not a number, which regression needs");
  return from_classes(table.name, std::move(classes), labels, 0, options);
}

// Also gives the rows that have a label.
Labelled read_labels(const Table& table, const Columns& columns, Index column, Kind kind,
                     std::vector<Index>& rows, const DataOptions& options) {
  if (kind == Kind::date)
    fail("{}: the label '{}' holds dates; add --text to take them as classes", table.name,
         table.columns[column]);
  const std::vector<double> values =
      kind == Kind::number ? columns.values(column, kind) : std::vector<double>{};
  std::vector<double> kept;
  std::vector<Index> dropped;
  for (Index row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const bool lacks = kind == Kind::number ? std::isnan(values[row])
                                            : cell != "-" && is_missing(cell, options.read);
    (lacks ? dropped : rows).push_back(row);
    if (!lacks && kind == Kind::number) kept.push_back(values[row]);
  }
  if (rows.empty())
    fail("{}: no row has a label in column '{}'", table.name, table.columns[column]);
  if (!dropped.empty()) {
    note(options.read, fmt::format("{}: rows with no label are left out: {}, from row {} ('{}')",
                                   table.name, dropped.size(), table.row_number(dropped[0]),
                                   abridged(table.cell(dropped[0], column))));
  }
  if (kind == Kind::text) return text_labels(table, column, rows, options);
  Labelled labelled = from_numbers(table.name, {kept, {kept.size()}}, 0, options);
  const bool has_codes =
      !labelled.targets.classes.empty() && std::any_of(rows.begin(), rows.end(), [&](Index row) {
        const std::string_view cell = table.cell(row, column);
        return cell.size() > 1 && cell[0] == '0' &&
               parse_integer(cell);  // 007 is to be answered as 007
      });
  return has_codes ? text_labels(table, column, rows, options) : labelled;
}

// By name, so that the order of the columns does not matter.
std::vector<Index> input_columns(const Table& table, Index label, const DataOptions& options) {
  std::set<Index> ignored{label};
  for (const std::string& name : options.ignore) ignored.insert(table.at(name));
  std::vector<std::pair<std::string, Index>> used;
  for (Index column = 0; column < std::ssize(table.columns); ++column) {
    const std::string name = folded(table.columns[column]);
    if (ignored.contains(column)) continue;
    if (!name.empty() && name != "unnamed: 0") {
      used.emplace_back(name, table.at(table.columns[column]));
    } else if (table.rows() > 0 && !table.cell(0, column).empty()) {
      note(options.read,
           fmt::format("{}: column {} has no name, and is left out", table.name, column + 1));
    }
  }
  std::sort(used.begin(), used.end());
  std::vector<Index> columns;
  columns.reserve(used.size());
  for (const auto& entry : used) columns.push_back(entry.second);
  return columns;
}

// Why it would teach nothing, or teach the order of the rows; empty if it is worth keeping.
std::string_view reason_to_drop(const Feature& feature, std::vector<double> values) {
  if (feature.kind == Kind::text)
    return feature.categories.empty() ? "no value in it comes twice" : "";
  const std::string name = folded(feature.name);
  if (name != "id" && name != "index" && !name.ends_with("_id") && !name.ends_with(" id") &&
      !feature.name.ends_with("Id"))
    return "";
  if (std::any_of(values.begin(), values.end(), [](double v) { return v != std::round(v); }))
    return "";
  std::sort(values.begin(), values.end());
  return std::adjacent_find(values.begin(), values.end()) == values.end()
             ? "it only numbers the rows"
             : "";
}

}  // namespace

PreparedData prepare_table(const std::string& path, const DataOptions& options) {
  const auto table = std::make_shared<const Table>(path, std::vector{options.label}, options.read);
  if (options.label.empty())
    fail("{}: name the column to predict with --label; it has {}", path, table->column_list());
  const Index label = table->at(options.label);
  if (table->rows() == 0) fail("{}: there are no rows under the header", path);
  const std::vector<Index> inputs = input_columns(*table, label, options);
  std::set<Index> as_text;
  for (const std::string& name : options.text) as_text.insert(table->at(name));
  std::vector<Index> used = inputs;
  used.push_back(label);
  const Columns columns{*table, used, options.read};
  const auto kind_of = [&](Index column) {
    return as_text.contains(column) ? Kind::text : columns.kind(column);
  };

  std::vector<Index> rows;
  const Labelled labelled = read_labels(*table, columns, label, kind_of(label), rows, options);
  std::vector<Index> training;
  training.reserve(labelled.rows.train.size());
  for (const Index row : labelled.rows.train) training.push_back(rows[row]);

  Recipe recipe{.source = Recipe::Source::table,
                .example = {0},
                .targets = labelled.targets,
                .label = table->columns[label],
                .separator = table->separator,
                .decimal = columns.decimal(),
                .dates = columns.dates(),
                .columns = options.read.header ? 0 : std::ssize(table->columns)};
  for (const Index column : inputs) {
    Feature feature{table->columns[column], kind_of(column)};
    const std::vector<double> values =
        feature.kind != Kind::text ? columns.values(column, feature.kind) : std::vector<double>{};
    if (feature.kind == Kind::text) {
      feature.categories = categories_of(*table, column, training, options.read);
    } else {
      feature.scaling = Scaling::of(values.data(), 1, training);
    }
    if (const std::string_view reason = reason_to_drop(feature, values); !reason.empty()) {
      note(options.read,
           fmt::format("{}: column '{}' is left out: {}", path, feature.name, reason));
      continue;
    }
    recipe.example[0] += feature.width();
    recipe.features.push_back(std::move(feature));
  }
  if (recipe.features.empty())
    fail("{}: there is no column to learn from beside the label '{}'", path, recipe.label);
  const Examples examples = encode_rows(table, columns, recipe, rows, options.read);
  return {split_rows(examples.inputs, labelled, examples.legend), recipe.wrapped()};
}

Examples table_examples(const std::string& path, const Recipe& recipe, const ReadOptions& options) {
  std::vector<std::string> names;
  names.reserve(recipe.features.size());
  for (const Feature& feature : recipe.features) names.push_back(feature.name);
  ReadOptions reading = options;
  reading.header = options.header && recipe.columns == 0;
  const auto table = std::make_shared<const Table>(path, names, reading);

  // With no header, the columns after a label that is left out move up by one.
  Recipe own = recipe;
  const Index label = parse_integer(recipe.label).value_or(0);
  if (recipe.columns > 0 && std::ssize(table->columns) != recipe.columns) {
    if (std::ssize(table->columns) != recipe.columns - 1)
      fail("{}: it has {} columns, but the training table had {} with its label", path,
           table->columns.size(), recipe.columns);
    for (Feature& feature : own.features) {
      if (const Index number = parse_integer(feature.name).value_or(0); number > label)
        feature.name = std::to_string(number - 1);
    }
  }
  std::vector<Index> used;
  std::vector<std::string> absent;
  for (const Feature& feature : own.features) {
    const std::optional<Index> column = table->find(feature.name);
    column ? used.push_back(*column) : absent.push_back("'" + feature.name + "'");
  }
  if (!absent.empty())
    fail("{}: the model needs the column{} {}, but it has {}", path, absent.size() > 1 ? "s" : "",
         fmt::join(absent, ", "), table->column_list());
  if (used.size() > table->columns.size())
    fail("{}: the model needs {} columns, but it has only {}", path, used.size(),
         table->column_list());
  if (table->rows() == 0) fail("{}: there are no rows under the header", path);
  if (const Index gaps =
          table->row_number(table->rows() - 1) - table->row_number(0) + 1 - table->rows();
      gaps > 0)
    note(options,
         fmt::format(
             "{}: rows among the examples that are empty, or repeat the header, get no answer: {}",
             path, gaps));
  std::vector<Index> rows(table->rows());
  std::iota(rows.begin(), rows.end(), 0);
  return encode_rows(table, Columns{*table, used, options, &recipe}, own, rows, options);
}

}  // namespace tare
