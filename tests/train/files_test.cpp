// Images, and arrays as data sets.
#include <png.h>

#include <cmath>

#include "support/testing.hpp"
#include "tools/model_file.hpp"

namespace {

const DataOptions quiet{.read = {.note = [](const std::string&) {}}};

Tensor shade(double level, const Shape& shape = {3, 6, 8}) { return full(shape, level, DType::u8); }

void put(const Folder& folder, const std::string& name, const Tensor& image) {
  std::filesystem::create_directories((folder / name).parent_path());
  write_image(image, folder / name);
}

}  // namespace

TEST_CASE("an image comes back from PNG exactly, and from JPEG nearly") {
  const Folder folder;
  const Tensor image = counting({3, 8, 10}).to(DType::u8);
  write_image(image, folder / "a.PNG");
  write_image(image.to(DType::f32) / 255, folder / "a.jpg");
  CHECK(distance(read_image(folder / "a.PNG"), image) == 0);
  CHECK(distance(read_image(folder / "a.jpg"), image) <= 3);
  // Pixel 0 is (0, 80, 160): 0.587 * 80 + 0.114 * 160.
  CHECK(values(read_image(folder / "a.PNG", {.channels = 1})).at(0) == 65);
  write_image(tensor({{-1.0, 0.5, 2.0}}), folder / "grey.png");
  CHECK(values(read_image(folder / "grey.png")) == Values{0, 128, 255});
  CHECK(read_image(folder / "grey.png", {.channels = 3}).shape() == Shape{3, 1, 3});

  for (const char* name : {"a.PNG", "a.jpg"}) {
    const std::string bytes = folder.read(name);
    for (std::size_t size = 0; size + 20 < bytes.size(); size += 7)
      CHECK_REFUSED(read_image(folder.write("cut", bytes.substr(0, size))), "cut");
  }
  CHECK_REFUSED(write_image(image, folder / "a.gif"), "a.gif", ".png");
  CHECK_REFUSED(write_image(zeros({2, 4, 4}), folder / "b.png"), "[2, 4, 4]");
}

TEST_CASE("what is transparent in a PNG is laid on white") {
  const Folder folder;
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.format = PNG_FORMAT_GA;
  image.width = 3;
  image.height = 1;
  const std::uint8_t grey_and_alpha[] = {0, 0, 0, 128, 10, 255};
  REQUIRE(png_image_write_to_file(&image, (folder / "a.png").c_str(), 0, grey_and_alpha, 0,
                                  nullptr) != 0);
  CHECK(values(read_image(folder / "a.png")) == Values{255, 127, 10});
}

TEST_CASE("shrinking an image averages it, and enlarging interpolates") {
  CHECK(distance(resize_image(tensor({0.0, 7.0, 14.0, 28.0}, {1, 1, 4}), {1, 2}),
                 tensor({5.0, 19.0}, {1, 1, 2})) < 1e-12);
  CHECK(values(resize_image(tensor({0, 100}, {1, 1, 2}).to(DType::u8), {1, 4})) ==
        Values{0, 25, 75, 100});
  CHECK_REFUSED(resize_image(shade(1), 0), "positive");
}

TEST_CASE("a folder of images has a class for each subfolder, or none") {
  const Folder folder;
  for (int i = 0; i < 5; ++i) {
    put(folder, "all/dark/" + std::to_string(i) + ".png", shade(0, {1, 6, 8}));
    put(folder, "all/light/deep/" + std::to_string(i) + ".JPEG", shade(255));
  }
  folder.write("all/dark/._0.png", "not an image");
  folder.write("all/dark/notes.txt", "");
  const PreparedData data = prepare_data(folder / "all", quiet);
  CHECK(data.preparation.example() == Shape{3, 6, 8});
  CHECK(values(mean(data.split.test.inputs(), {1, 2, 3})) == Values{0, 1});
  CHECK(values(data.split.test.labels()) == Values{0, 1});
  CHECK(data.split.test.legend().row_name(1).starts_with("light/deep/"));
  CHECK(data.preparation.answers(tensor({{0.F, 1.F}})).at(0) == "light");

  put(folder, "loose/a.png", shade(51, {1, 20, 30}));
  put(folder, "loose/b.png", shade(51, {1, 30, 20}));
  CHECK(load_images(folder / "loose", quiet).inputs().shape() == Shape{2, 1, 64, 64});
  CHECK(distance(data.preparation.examples(folder / "loose/a.png").inputs(),
                 full({1, 3, 6, 8}, 0.2)) == 0);
  CHECK_REFUSED(prepare_data(folder / "loose", quiet), "subfolder");
  folder.write("all/light/broken.png", "\x89PNG");
  CHECK_REFUSED(prepare_data(folder / "all", quiet), "broken.png", "damaged");

  for (const char* name :
       {"training_set/a/1.png", "training_set/b/1.png", "training_set/b/2.png", "val/val/b/1.png"})
    put(folder, std::string{"split/"} + name, shade(9));
  const DataSplit split = load_dataset(folder / "split", quiet);
  CHECK(values(split.train.labels()) == Values{0, 1, 1});
  CHECK(values(split.test.labels()) == Values{1});
  for (const char* name : {"flat/train/1.png", "flat/test/1.png"}) put(folder, name, shade(9));
  CHECK_REFUSED(load_dataset(folder / "flat", quiet), "flat/train", "subfolder");
}

TEST_CASE("arrays are data sets under the names that people give them") {
  const Folder folder;
  const Tensor pixels = counting({4, 2, 2, 3}).to(DType::u8);
  const Array labels = tensor({5, 9, 5, 9}, {4, 1}).value();
  write_npz({{"x_train", pixels.value()},
             {"y_train", labels},
             {"x_test", slice(pixels, 0, 0, 1).value()},
             {"y_test", tensor({9}, {1, 1}).value()}},
            folder / "keras.npz");
  const PreparedData images = prepare_data(folder / "keras.npz", quiet);
  CHECK(distance(images.split.train.inputs(), permute(pixels, {0, 3, 1, 2}).to(DType::f32) / 255) ==
        0);
  CHECK(values(images.split.test.labels()) == Values{1});
  CHECK(images.preparation.answers(tensor({{0.F, 1.F}})).at(0) == "9");
  write_npy(slice(pixels, 0, 0, 1).reshape({2, 2, 3}).value(), folder / "one.npy");
  CHECK(distance(images.preparation.examples(folder / "one.npy").inputs(),
                 images.split.test.inputs()) == 0);
  write_npy(pixels.to(DType::f32).value(), folder / "floats.npy");
  CHECK_REFUSED(images.preparation.examples(folder / "floats.npy"), "f32", "u8 pixels");

  const Tensor x = Dice{1}.normal({30, 2}) * 50 + 1000;
  const Tensor y = Dice{2}.normal({30, 1});
  write_npz({{"X", x.value()}, {"y", y.value()}}, folder / "a.npz");
  write_npy(x.value(), folder / "x.npy");
  write_npy(y.value(), folder / "y.npy");
  write_npy(concat({x, y}, 1).value(), folder / "xy.npy");
  const PreparedData named = prepare_data(folder / "a.npz");
  CHECK(named.preparation.is_regression());
  CHECK(distance(variance(named.split.train.inputs(), 0, {.correction = 0}), ones({2})) < 1e-5);
  for (const PreparedData& other : {prepare_data(folder / "x.npy", {.label = folder / "y.npy"}),
                                    prepare_data(folder / "xy.npy", {.label = "-1"})}) {
    CHECK(distance(other.split.test.inputs(), named.split.test.inputs()) == 0);
    CHECK(distance(other.split.test.labels(), named.split.test.labels()) == 0);
  }
  CHECK_REFUSED(prepare_data(folder / "x.npy"), "--label", "0 to 1");
  write_npz({{"x", x.value()}, {"y", labels}}, folder / "b.npz");
  CHECK_REFUSED(prepare_data(folder / "b.npz"), "[30, 2]", "[4, 1]");
}

TEST_CASE("flips and crops move each image's pixels together, and differ between images") {
  Tensor image = zeros({1, 2, 5, 5});
  image = where(arange(25).reshape({5, 5}) == 11, 1, image);  // row 2, column 1
  const TensorDataset data{broadcast_to(image, {400, 2, 5, 5}), zeros({400}, DType::i64)};
  const auto places = [&](const BatchOptions& options) {
    const Tensor x = data.batches(400, options)[0].inputs;
    CHECK(distance(slice(x, 1, 0, 1), slice(x, 1, 1, 2)) == 0);
    CHECK(sum(x).item() == 800);
    return values(max(x, {0, 1}));
  };
  CHECK(places({.flip = true}) ==
        Values{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  CHECK(places({.crop = 1}) ==
        Values{0, 0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0});
  CHECK_REFUSED(data.batches(1, {.crop = 5})[0], "crop of 5");
}

TEST_CASE("an image's header cannot claim more pixels than the file can hold") {
  const Folder folder;
  write_image(shade(9), folder / "a.jpg");
  std::string jpeg = folder.read("a.jpg");
  std::string spare = jpeg;
  spare.insert(spare.find("\xff\xda"), "spare bytes");
  CHECK(distance(read_image(folder.write("spare.jpg", spare)), shade(9)) <= 1);
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\x30\x01\x30\x02");
  CHECK_REFUSED(read_image(folder.write("b.jpg", jpeg)), "b.jpg", "cannot hold 12290 x 12289");

  write_image(shade(9, {1, 4100, 4100}), folder / "a.png");
  CHECK(read_image(folder / "a.png").shape() == Shape{1, 4100, 4100});
  CHECK_REFUSED(read_image(folder.write("b.png", folder.read("a.png").substr(0, 100))), "b.png",
                "100 bytes cannot hold 4100 x 4100");
}

TEST_CASE("a PNG's compressed comments are not even looked at") {
  const Folder folder;
  write_image(shade(9), folder / "a.png");
  for (const char* type : {"zTXt", "iTXt"}) {
    std::string png = folder.read("a.png");
    png.insert(8, std::string(4, '\0') + type + "sum?");  // libpng refuses one before the header
    CHECK(distance(read_image(folder.write("b.png", png)), shade(9)) == 0);
  }
}

TEST_CASE("a PNG whose data expands far past its pixels is refused") {
  const Folder folder;
  write_image(shade(0, {1, 8, 8}), folder / "small.png");
  write_image(shade(0, {1, 1000, 1000}), folder / "large.png");
  constexpr std::size_t header = 33;
  const std::string png =
      folder.read("small.png").substr(0, header) + folder.read("large.png").substr(header);
  CHECK_REFUSED(read_image(folder.write("a.png", png)), "a.png", "far past its 8 x 8 pixels");
  CHECK_REFUSED(read_image(folder.write("cut.png", png.substr(0, png.size() - 40))), "far past");
}

TEST_CASE("a preparation's label column is cut from arrays only if they have it") {
  const Folder folder;
  write_npy(counting({6, 3}).value(), folder / "a.npy");
  std::string steps =
      prepare_data(folder / "a.npy", {.label = "2", .read = quiet.read}).preparation.to_json();
  steps.replace(steps.find("\"label\":\"2"), 10, "\"label\":\"9223372036854775807");
  CHECK_REFUSED(Preparation{steps}.examples(folder / "a.npy"), "shape [2]", "have [3]");
}

TEST_CASE("a model far larger than its file is not built") {
  const Folder folder;
  const auto load = [&](Index inputs, Index classes) {
    write_safetensors({{{"4.bias", zeros({classes}).value()}, {"z", zeros({inputs}).value()}},
                       model_metadata({"mlp", "none", {inputs}, classes}, {{inputs}, classes})},
                      folder / "model");
    return load_model(folder / "model");
  };
  CHECK_REFUSED(load(60000, 2), "do not fit examples of shape [60000]");
  CHECK_REFUSED(load(2, 60000), "do not fit");
  CHECK_REFUSED(load(2, 2), "'1.weight'");
}
