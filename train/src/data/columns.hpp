// What a table's columns hold, judged from all their cells and from each other.
#pragma once

#include "recipe.hpp"
#include "table.hpp"

namespace tare {

/// Whether it can be read as a number, a date or a time, in any of the ways.
bool can_read(std::string_view cell, Feature::Kind kind);

class Columns {
 public:
  /// It looks at the `used` columns. `earlier` is the training table's, if this is a later one.
  Columns(const Table& table, const std::vector<Index>& used, const ReadOptions& options,
          const Missing& missing, const Recipe* earlier = nullptr);

  /// A few cells that are not numbers do not make text of a column: `values` refuses them.
  Feature::Kind kind(Index column) const;

  /// Its name, and how its cells are to be read as that kind, now and in later tables.
  Feature reading(Index column, Feature::Kind kind) const;

  /// NaN for a cell that is missing. Throws on one that is not of the feature's kind, or could mean
  /// two things. In a later table, other cells can cause a refusal, but not change the feature's
  /// reading.
  std::vector<double> values(Index column, const Feature& feature) const;

  /// What the file as a whole shows, or the options say; else '\0' and `automatic`.
  char decimal() const;
  DateOrder dates() const;

 private:
  // The cells that can be read in one of two ways: with a point or a comma, day or month first.
  struct Tally {
    Index readable = 0;
    Index only[2] = {0, 0};

    std::optional<int> way() const;
  };
  struct Survey {
    Index present = 0;
    Tally numbers;
    Tally dates;
    Index times = 0;

    const Tally& of(Feature::Kind kind) const {
      return kind == Feature::Kind::number ? numbers : dates;
    }
  };

  Survey survey(Index column) const;
  bool is_lone_point_decimal(Index column) const;
  bool may_have_year_first(Index column) const;
  std::optional<int> way_of(Index column, Feature::Kind kind) const;
  std::optional<int> stored_way(const Feature& feature) const;
  bool contradicts(Index column, Feature::Kind kind, int way) const;

  const Table& table_;
  const ReadOptions& options_;
  const Missing& missing_;
  const Recipe* earlier_;
  std::map<Index, Survey> surveys_;
  Tally all_numbers_;
  Tally all_dates_;
};

}  // namespace tare
