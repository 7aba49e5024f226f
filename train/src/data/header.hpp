// Finding a table's separator and its header.
#pragma once

#include <set>

#include "csv.hpp"
#include "recipe.hpp"

namespace tare {

inline constexpr Index rows_searched = 200;

using Names = std::set<std::string, std::less<>>;

/// What column names are compared by.
std::string name_key(std::string_view cell);

struct Header {
  Index record = -1;
  Index matches = 0;  ///< The wanted names in it.
  Index width = 0;    ///< Its cells that are not empty.
  Index alike = 0;    ///< Later records that are as long.
};

/// With no `wanted` keys, the first record that is as full as most.
Header find_header(const Records& records, const Names& wanted);

/// The `earlier` table's, if that gives the columns that it had.
char find_separator(const std::string& name, std::string_view text, const Names& wanted,
                    const Recipe* earlier);

/// R writes a name before each row, and no cell for those in the header.
bool rows_start_with_names(const Records& records, Index header, const Recipe* earlier);

}  // namespace tare
