// A text file, split into cells.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <tare/shape.hpp>
#include <vector>

namespace tare {

/// As UTF-8 with "\n" for every kind of line end, and no byte-order mark. Throws, with the line, if
/// the bytes are not text in that encoding.
std::string read_text(const std::filesystem::path& path, const std::string& encoding);

/// A space as the separator stands for any run of spaces and tabs.
inline constexpr char blanks = ' ';

/// Records of any lengths. An empty line is one too, so record i is a spreadsheet's row i + 1.
class Records {
 public:
  /// With `spaces_alone`, blanks do not include tabs, and "" between them is no cell.
  Records(const std::string& name, std::string_view text, char separator,
          bool spaces_alone = false);

  Index size() const { return std::ssize(starts_) - 1; }
  Index length(Index record) const { return starts_[record + 1] - starts_[record]; }

  /// The number of its cells that are not empty.
  Index filled(Index record) const;

  /// Without the space around it; empty past the record's end.
  std::string_view cell(Index record, Index column) const;

  bool ends_inside_quotes = false;

 private:
  enum class Quotes { strict, lenient, ignored };

  /// From the start of the text. Gives the bytes that it took, or 0 if the quotes do not fit.
  std::size_t add_record(std::string_view text, Quotes quotes);

  char separator_ = ',';
  bool spaces_alone_ = false;
  std::string text_;
  std::vector<std::uint32_t> ends_{0};    // of each cell in text_
  std::vector<std::uint32_t> starts_{0};  // of each record in ends_
};

}  // namespace tare
