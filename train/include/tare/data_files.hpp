// From a user's files to data sets, and from a model's outputs back to the user's own labels.
// docs/data.md says what is read, and how.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tare/dataset.hpp>
#include <vector>

namespace tare {

/// What the label is. By itself it is a class if it is text, or one of at most 20 whole numbers.
enum class Task { automatic, classify, regress };

/// What a table leaves open. Where one of the `automatic` ones is in doubt, reading it throws.
enum class DateOrder { automatic, day_first, month_first, year_first };

/// How a file is spelled. A '\0' is found from the file. New examples are read as the training
/// table was, unless these say otherwise.
struct ReadOptions {
  std::string encoding = "utf-8";  ///< Any that iconv knows, such as windows-1252 or utf-16.
  char separator = '\0';           ///< A space stands for any run of spaces and tabs.
  char decimal = '\0';
  DateOrder dates = DateOrder::automatic;
  bool header = true;                  ///< Without one, the columns are named 1, 2 and so on.
  std::vector<std::string> missing{};  ///< Further words or numbers for an empty cell.

  /// Told of all that is filled in, left out or decided; by default it goes to standard error.
  std::function<void(const std::string&)> note{};
};

/// How a source becomes examples.
struct DataOptions {
  /// A table's column; an npz file's array; an npy file's column, or the file of its labels.
  std::string label{};
  Task task = Task::automatic;
  double test_share = 0.2;            ///< Held out, unless the source has a test split. May be 0.
  std::uint64_t seed = 0;             ///< For that choice.
  std::vector<std::string> ignore{};  ///< Columns to leave out, also of a report.
  std::vector<std::string> text{};    ///< Columns to take as text, in which NA is a value.

  /// By default the images' own if they agree, up to 128; else 64.
  std::optional<Size2d> image_size{};
  ReadOptions read{};
  std::vector<std::string>
      keep{};  ///< Columns to keep although they count the rows, or are constant.

  /// The share of the training split that `fit` will hold out, by its own `validation_share` or
  /// `patience`. Those rows then have no say in the scales and categories.
  double validation_share = 0;

  /// In label maps, the value that counts for nothing, such as 255; by default `ignored_label`.
  std::optional<Index> ignore_index{};
};

/// The steps by which some training data became tensors, to be repeated on new data.
class Preparation {
 public:
  /// From what `to_json` gave. Throws if it is not that.
  explicit Preparation(const std::string& json);
  std::string to_json() const;

  /// For examples that are taken as they are, and classes that are their own numbers.
  Preparation(const Shape& example, Index classes);

  /// The shape of one input, channels first, and the number of outputs that a model needs.
  Shape example() const;
  Index outputs() const;
  bool is_regression() const;

  /// Whether the labels are label maps; and the shape of a model's outputs for one example, which
  /// is then [outputs(), ...], and otherwise [outputs()].
  bool is_segmentation() const;
  Shape output_shape() const;

  /// Whether the inputs are standardised columns, of a table or of an array [N, features].
  bool is_tabular() const;

  /// The user's label for each output; none for a regression.
  std::vector<std::string> classes() const;

  /// New examples, in their order and under a label of 0: a table's rows, matched by column name;
  /// arrays; an image or a folder of them; or the test split of IDX files. Throws if they are bad,
  /// or of another shape.
  TensorDataset examples(const std::string& source, const ReadOptions& options = {}) const;

  /// For each row of outputs [N, outputs()], the user's label or value; several values are joined
  /// by commas. Throws on another shape, or NaN.
  std::vector<std::string> answers(const Tensor& outputs) const;
  bool answers_are_numbers() const;

  /// For a segmentation's outputs [N, outputs(), ...], the user's label at each position: as u8 if
  /// all classes fit, else i64. Throws on another shape, or NaN.
  Tensor label_maps(const Tensor& outputs) const;

 private:
  friend struct Recipe;
  explicit Preparation(std::shared_ptr<const struct Recipe> recipe) : recipe_{std::move(recipe)} {}

  std::shared_ptr<const struct Recipe> recipe_;
};

/// Examples, and how they were made.
struct PreparedData {
  DataSplit split;
  Preparation preparation;
};

/// "spirals", "fashion-mnist", a CSV, TSV, npy or npz file, or a folder of images or IDX files.
/// Throws, naming the file and for a table the row and column, if it is missing, bad or ambiguous.
PreparedData prepare_data(const std::string& source, const DataOptions& options = {});

/// The same training data again, by the steps that were `stored` for them, as a resumed run needs.
/// Also throws if their inputs or classes are not those.
PreparedData prepare_data(const std::string& source, const DataOptions& options,
                          const Preparation& stored);

/// The examples alone.
DataSplit load_dataset(const std::string& source, const DataOptions& options);

/// Every PNG and JPEG in a folder, with no share held out. Each subfolder is a class; with none,
/// all are of class 0. Throws if there is no image, or one is bad.
TensorDataset load_images(const std::string& folder, const DataOptions& options = {});

}  // namespace tare
