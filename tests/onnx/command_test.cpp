#include "tools/command.hpp"

#include "graphs.hpp"
#include "tools/onnx_models.hpp"

namespace {

// Whether the exported model chooses the classes that `tare predict` does.
void check_export_agrees(const Folder& folder) {
  const Result exported = tare_in(folder, "export run -o out.onnx --overwrite --json");
  REQUIRE(exported.status == 0);
  CHECK(exported.lines().at(0) == json{{"file", "out.onnx"},
                                       {"opset", onnx::read_graph(folder / "out.onnx").opset},
                                       {"needs_preparation", false}});
  Values predicted;
  for (const json& line : tare_in(folder, "predict run --json --data .").lines())
    predicted.push_back(line["prediction"]);
  const DataSplit data = load_dataset(folder.path.string());
  const Tensor x = data.test.batches(10000)[0].inputs;
  const onnx::Model model = onnx::load(folder / "out.onnx");
  CHECK(values(argmax(model(x), 1)) == predicted);
  CHECK(std::set(predicted.begin(), predicted.end()).size() > 1);
}

}  // namespace

TEST_CASE("tare run takes inputs by name, or one npy file") {
  const Folder folder;
  onnx::write_graph(graph_of({{"Neg", {"x"}, {"y"}}}), folder / "m.onnx");
  const Array x = tensor({1., 2.}).value();
  write_npy(x, folder / "x.npy");
  write_npz({{"x", x}}, folder / "x.npz");
  write_safetensors({{{"x", x}}}, folder / "x.safetensors");
  write_npz({{"z", x}}, folder / "z.npz");
  for (const std::string input : {"x.npy", "x.npz", "x.safetensors"}) {
    CHECK(tare_in(folder, "run m.onnx -o y.safetensors " + input).out == "y: f32 [2]\n");
    CHECK(values(read_safetensors(folder / "y.safetensors").arrays.at("y")) == Values{-1, -2});
  }
  CHECK(tare_in(folder, "run m.onnx x.npy -o y.safetensors --json").lines().at(0)["shape"] ==
        json{2});
  check_bad_input(tare_in(folder, "run m.onnx z.npz -o y.safetensors"), "'x' is missing");
  check_bad_input(tare_in(folder, "run x.npy x.npy -o y.safetensors"), "not an ONNX model");
  check_bad_input(tare_in(folder, "run m.onnx x.npy -o m.onnx"), "would replace");
}

TEST_CASE("tare export writes the model of any run") {
  const Folder folder;
  write_image_folder(folder);
  for (const std::string flags : {"cnn --norm batch", "cnn --norm layer --dtype f64",
                                  "cnn --norm group --dtype bf16", "mlp --norm lrn"}) {
    CAPTURE(flags);
    REQUIRE(tare_in(folder, "train --data . --out run --overwrite --batch-size 16 --model " + flags)
                .status == 0);
    check_export_agrees(folder);
  }
  check_bad_input(tare_in(folder, "export . -o other.onnx"), "model.safetensors");
}

TEST_CASE("an export says so when its inputs must be prepared") {
  const Folder folder;
  write_npz({{"x", randn({40, 3}).value()}, {"y", randn({40}).value()}}, folder / "data.npz");
  REQUIRE(
      tare_in(folder, "train --data data.npz --label y --model mlp --out run --steps 2").status ==
      0);
  const Result exported = tare_in(folder, "export run -o out.onnx --json");
  CHECK(holds(exported.err, "tare.preparation"));
  CHECK(exported.lines().at(0)["needs_preparation"] == true);
  CHECK(Preparation{onnx::read_graph(folder / "out.onnx").metadata.at("tare.preparation")}
            .is_regression());
}

TEST_CASE("a run from an ONNX file resumes, predicts and exports without that file") {
  const Folder folder;
  write_image_folder(folder);
  onnx::write_graph(small_cnn(), folder / "Net.onnx");
  const std::string train =
      "train --data . --model Net.onnx --epochs 12 --lr 0.05 --batch-size 19 --json --out ";
  const Result whole = tare_in(folder, train + "whole");
  REQUIRE(whole.status == 0);
  CHECK(whole.lines().back()["test_accuracy"] > 0.9);
  REQUIRE(tare_in(folder, train + "run --steps 7").status == 0);
  std::filesystem::remove(folder / "Net.onnx");
  REQUIRE(tare_in(folder, "train --resume --out run").status == 0);
  CHECK(folder.read("run/model.safetensors") == folder.read("whole/model.safetensors"));
  check_export_agrees(folder);
  CHECK(onnx::load(folder / "out.onnx").inputs()[0].name == "x");
}

TEST_CASE("an ONNX model is given images as it takes them, or told what does not fit") {
  const Folder folder;
  write_image_folder(folder);
  const auto train = [&](const Layer& model, const Shape& shape, const std::string& flags = "") {
    onnx::save(model, zeros(shape), folder / "m.onnx");
    return tare_in(folder, "train --data . --model m.onnx --steps 2 " + flags);
  };
  const Sequential flat{Linear{64, 4}, BatchNorm{4}};
  CHECK(train(flat, {2, 64}, "--batch-size 95 --dtype bf16").status ==
        0);  // a last batch of one row
  CHECK(train(Sequential{Flatten{}, flat}, {2, 8, 8, 1}, "--dtype f64 --out run").status == 0);
  CHECK(tare_in(folder, "export run -o out.onnx").status == 0);
  check_bad_input(train(flat, {2, 64}, "--out run"), "--overwrite");
  check_bad_input(train(flat, {2, 64}, "--norm group"), "--norm");
  check_bad_input(train(Linear{63, 4}, {2, 63}), "f32 [?, 1, 8, 8]");
  check_bad_input(train(Linear{64, 5}, {2, 64}), "[2, 4]");
  Graph fixed = small_cnn();
  fixed.inputs[0].shape = Shape{1, 1, 8, 8};
  onnx::write_graph(fixed, folder / "fixed.onnx");
  check_bad_input(tare_in(folder, "train --data . --model fixed.onnx"), "fixed at 1");
}

TEST_CASE("a run's copy of a file has the parameters that the run began with") {
  const Folder folder;
  Graph graph = graph_of({{"Sub", {"x", "centre"}, {"a"}}, {"Mul", {"a", "scale"}, {"y"}}},
                         {{"centre", randn({2})}, {"scale", scalar(2.F)}});
  graph.producer = "pytorch";
  graph.signature =
      "p_scale: PARAMETER target='scale'\np_bias: PARAMETER target='bias'\n"
      "b_centre: BUFFER target='centre' persistent=True\n";
  onnx::write_graph(graph, folder / "as_0.1.0_kept.onnx");
  folder.write("kept.onnx", self_contained_model(folder / "as_0.1.0_kept.onnx"));
  const auto trained = [&](const char* name, OnnxUse use) {
    const Sequential model =
        import_model(folder / name, {onnx_model, "none", {2}, 2}, Layout::nchw, use);
    Tape tape;
    tape.gradient(sum(model(ones({1, 2}))), model.parameters());
    return *names_of(model.parameters()).begin();
  };
  CHECK_REFUSED(trained("kept.onnx", OnnxUse::new_run), "'bias'", "--train-as-stored");
  CHECK(trained("as_0.1.0_kept.onnx", OnnxUse::new_run_as_stored) == "scale");
  CHECK(trained("kept.onnx", OnnxUse::stored_run) == "scale");
  CHECK(trained("as_0.1.0_kept.onnx", OnnxUse::stored_run) == "centre");
}

TEST_CASE("0.1.0's run of an imported model predicts, and resumes to the same end") {
  const Folder folder;
  std::filesystem::copy(TARE_SOURCE_DIR "/tests/release/0.1.0/imported", folder / "run");
  CHECK(tare_in(folder, "predict run --data spirals").out.starts_with("0\n1\n2\n"));
  const Result resumed = tare_in(folder, "train --resume --out run --json");
  INFO(resumed.err);
  CHECK(resumed.lines().at(0)["step"] == 192);
  CHECK(std::abs(resumed.lines().at(0)["test_loss"].get<double>() - 0.5255297) < 1e-3);
}
