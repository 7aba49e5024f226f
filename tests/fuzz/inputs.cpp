// Where the fuzzers' inputs come from: seeds, and changes to ONNX graphs.
#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "fuzz.hpp"
#include "lib/file.hpp"
#include "onnx/export_cases.hpp"
#include "onnx/operators.hpp"
#include "tools/model_file.hpp"

namespace tare::fuzz {
namespace {

using namespace std::string_literals;
using Seeds = std::vector<std::string>;
using onnx::Graph, onnx::Integers, onnx::Node, onnx::Setting;

constexpr DType dtypes[] = {DType::f32, DType::f64,     DType::f16, DType::i64,
                            DType::u8,  DType::boolean, DType::bf16};
const std::string then{divider};

// Makes choices for a graph: mostly small and sound ones, and now and then an extreme.
class Chooser {
 public:
  explicit Chooser(std::uint64_t seed) : state_{seed} {}

  std::size_t below(std::size_t count) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 33) % count;
  }

  template <class Items>
  auto& among(Items& items) {
    return *std::next(std::begin(items), static_cast<Index>(below(std::size(items))));
  }

  Index integer() {
    constexpr Index extremes[] = {INT64_MAX, INT64_MIN,      INT32_MAX,     INT32_MIN,
                                  1 << 24,   -(1 << 24),     1 << 16,       1 << 30,
                                  1000,      Index{1} << 32, Index{1} << 62};
    if (below(8) == 0) return among(extremes);
    return below(2) == 0 ? static_cast<Index>(below(3)) : static_cast<Index>(below(12)) - 4;
  }

  double number() {
    constexpr double special[] = {0.5,  1.5,   0.25,     1e-5,      1e-38,
                                  3e38, -3e38, INFINITY, -INFINITY, NAN};
    return below(3) == 0 ? among(special) : static_cast<double>(integer());
  }

  Integers integers(std::size_t count) {
    Integers values(count);
    for (Index& value : values) value = integer();
    return values;
  }

  Shape shape() {
    Shape sizes;
    for (std::size_t rank = below(below(8) == 0 ? 9 : 5); rank > 0; --rank)
      sizes.push_back(below(16) == 0 ? 0 : 1 + static_cast<Index>(below(sizes.rank() < 4 ? 4 : 1)));
    return sizes;
  }

  Array array(const Shape& sizes, DType dtype) {
    if (dtype == DType::i64) return {integers(sizes.elements()), sizes};
    std::vector<double> values(sizes.elements());
    for (double& value : values)
      value = is_floating(dtype) ? number() : static_cast<double>(below(2));
    return Array{values, sizes}.to(dtype);
  }

  Array array() {
    const DType dtype = below(4) == 0 ? among(dtypes) : below(2) == 0 ? DType::f32 : DType::i64;
    return array(below(2) == 0 ? Shape{below(9)} : shape(), dtype);
  }

  Setting setting(const Setting& kind) {
    if (std::holds_alternative<Index>(kind)) return integer();
    if (std::holds_alternative<double>(kind)) return number();
    if (std::holds_alternative<Integers>(kind)) return integers(below(2) == 0 ? 2 : below(7));
    if (std::holds_alternative<onnx::Floats>(kind)) return onnx::Floats(below(5), number());
    if (std::holds_alternative<Array>(kind)) return array();
    return kind;
  }

  void set(Node& node, const onnx::AttributeSpec& spec) {
    node.attributes[std::string{spec.name}] =
        spec.choices.empty() ? setting(spec.kind) : among(spec.choices);
  }

  // The name of a value in the graph, which may be a new initializer.
  std::string value_in(Graph& graph) {
    onnx::Names names;
    for (const onnx::TensorInfo& input : graph.inputs) names.push_back(input.name);
    for (const onnx::Initializer& stored : graph.initializers) names.push_back(stored.name);
    if (!graph.nodes.empty() && below(4) == 0) names = among(graph.nodes).outputs;
    if (!names.empty() && below(2) == 0) return among(names);
    graph.initializers.push_back({fmt::format("c{}", below(10000)), array()});
    return graph.initializers.back().name;
  }

  // It reads the graph's first output, and takes its place.
  void append(Graph& graph, const onnx::Operator& op) {
    Node node{std::string{op.name}, {}, {fmt::format("v{}", below(10000))}};
    const int optional = std::min(op.arity.most - op.arity.least, 4);
    for (std::size_t count = op.arity.least + below(optional + 1); count > 0; --count)
      node.inputs.push_back(node.inputs.empty() ? graph.outputs[0].name : value_in(graph));
    for (const onnx::AttributeSpec& spec : op.attributes) {
      if (spec.is_required ||
          (below(4) == 0 && spec.first_opset <= graph.opset && graph.opset <= spec.last_opset))
        set(node, spec);
    }
    graph.outputs[0] = {node.outputs[0]};
    graph.nodes.push_back(node);
  }

  void change(Node& node, Graph& graph) {
    const auto op = onnx::operators().find(node.op);
    const std::size_t way = below(8);
    if (way == 0) {
      node.op = among(onnx::operators()).first;
      node.attributes.clear();
    } else if (way == 1) {
      node.inputs.push_back(below(4) == 0 ? "" : value_in(graph));
    } else if (way == 2 && !node.inputs.empty()) {
      among(node.inputs) = below(8) == 0 ? "" : value_in(graph);
    } else if (way == 3) {
      graph.outputs.push_back({node.outputs.emplace_back(fmt::format("v{}", below(10000)))});
    } else if (way <= 5 && !node.attributes.empty()) {
      auto& [name, setting] = among(node.attributes);
      auto* const list = std::get_if<Integers>(&setting);
      if (list != nullptr && !list->empty()) {
        among(*list) = integer();
      } else {
        node.attributes.erase(std::string{name});
      }
    } else if (op != onnx::operators().end() && !op->second.attributes.empty()) {
      set(node, among(op->second.attributes));
    }
  }

  void change(Array& value) {
    if (below(3) == 0 || value.size() == 0) {
      value = below(2) == 0 ? array() : array(shape(), value.dtype());
    } else if (value.dtype() == DType::i64) {
      Integers values = value.to_vector<Index>();
      among(values) = integer();
      value = {values, value.shape()};
    } else {
      value = array(value.shape(), value.dtype());
    }
  }

  void change(onnx::TensorInfo& input) {
    if (below(4) == 0) {
      input.dtype = among(dtypes);
    } else if (below(3) == 0 || !input.shape || input.shape->rank() == 0) {
      input.shape = shape();
    } else {
      (*input.shape)[static_cast<int>(below(input.shape->rank()))] = below(2) == 0 ? 0 : integer();
    }
  }

  void change(Graph& graph) {
    const std::size_t way = below(16);
    if (way == 0) {
      graph.opset = onnx::oldest_opset +
                    static_cast<Index>(below(onnx::newest_opset - onnx::oldest_opset + 1));
    } else if (way <= 2 && !graph.inputs.empty()) {
      change(among(graph.inputs));
    } else if (way <= 6 && !graph.initializers.empty()) {
      change(among(graph.initializers).value);
    } else if (way <= 13 && !graph.nodes.empty()) {
      change(among(graph.nodes), graph);
    } else if (!graph.outputs.empty()) {
      append(graph, among(onnx::operators()).second);
    }
  }

 private:
  std::uint64_t state_;
};

std::string bytes_of(const Graph& graph) {
  onnx::write_graph(graph, scratch("seed"));
  return read_file(scratch("seed"));
}

std::string npy_of(const Tensor& x) {
  write_npy(x.value(), scratch("seed"));
  return read_file(scratch("seed"));
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

Seeds safetensors_seeds() {
  Seeds seeds;
  const auto add = [&](const Safetensors& file) {
    write_safetensors(file, scratch("seed"));
    const std::string bytes = read_file(scratch("seed"));
    std::uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    seeds.push_back('\0' + bytes);
    seeds.push_back('\1' + bytes.substr(8, length) + then + bytes.substr(8 + length));
  };
  for (const DType dtype : dtypes) add({{{"a", ones({2, 1}, dtype).value()}}, {{"key", "value"}}});
  Run run;
  run.step();
  run.best = state_dict(run.model);
  add({run.best});
  run.checkpoint.save(scratch("seed"));
  add(read_safetensors(scratch("seed")));

  const ReadOptions quiet{.note = [](const std::string&) {}};
  const std::string table = write(scratch("seed.csv"), small_table);
  write_npy(randn({6, 4}).value(), scratch("seed.npy"));
  for (const Preparation& preparation :
       {Preparation{{3}, 2}, Preparation{{1, 4, 4}, 2},
        prepare_data(table, {.label = "y", .read = quiet}).preparation,
        prepare_data(table, {.label = "y", .task = Task::regress, .read = quiet}).preparation,
        prepare_data(scratch("seed.npy"), {.label = "-1", .read = quiet}).preparation}) {
    seeds.push_back('\2' + preparation.to_json());
    const ModelSpec spec{"mlp", seeds.size() % 2 == 0 ? "batch" : "none", preparation.example(),
                         preparation.outputs()};
    Sequential model = build_model(spec, default_layout);
    model.to(DType::f16);
    add({state_dict(model), model_metadata(spec, preparation)});
  }
  // A whole cnn is too large for a seed.
  add({{{"11.bias", ones({32}).value()}},
       model_metadata({"cnn", "group", {1, 4, 4}, 32}, {{1, 4, 4}, 32})});
  return seeds;
}

Seeds npy_seeds() {
  Seeds seeds;
  const Tensor labels = tensor({0, 1, 0, 1, 0, 1});
  for (const DType dtype : std::span{dtypes}.first(6))
    seeds.push_back('\2' + npy_of(tensor({0, 1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 0}, {6, 2}).to(dtype)));
  seeds.push_back(replaced(replaced(seeds[0], "<f4", ">i4"), "False", "True "));
  const Tensor one_hot = tensor({0., 1., 1., 0., 0., 1., 1., 0., 0., 1., 1., 0.}, {6, 2});
  for (const Tensor& x : {randn({6, 2}), randn({6, 2, 2}), ones({6, 2, 2, 3}, DType::u8)}) {
    for (const Tensor& y : {labels, one_hot, randn({6, 2})}) {
      seeds.push_back('\3' + npy_of(x) + then + npy_of(y));
      seeds.push_back(fmt::format("\1x{0}{1}{0}y{0}{2}", then, npy_of(x), npy_of(y)));
    }
    seeds.push_back(fmt::format("\1x_train{0}{1}{0}y_train{0}{2}{0}x_test{0}{1}{0}y_test{0}{2}",
                                then, npy_of(x), npy_of(labels)));
    write_npz({{"x", x.value()}, {"y", labels.value()}}, scratch("seed"));
    seeds.push_back('\0' + read_file(scratch("seed")));
  }

  // tare writes no compressed zip. A gzip file holds the same stream, checksum and size.
  const std::string packed = gzipped(npy_of(zeros({6, 20})));
  const std::string stream = packed.substr(10, packed.size() - 18);
  const auto word = [](std::size_t value) {
    return std::string{reinterpret_cast<const char*>(&value), 4};
  };
  const std::string entry = "\x14\0\0\0\x08\0\0\0\0\0"s + packed.substr(packed.size() - 8, 4) +
                            word(stream.size()) + packed.substr(packed.size() - 4) + word(5);
  const std::string member = "PK\3\4" + entry + "x.npy" + stream;
  const std::string listing = "PK\1\2\x14\0"s + entry + std::string(14, '\0') + "x.npy";
  seeds.push_back('\0' + member + listing + "PK\5\6\0\0\0\0\1\0\1\0"s + word(listing.size()) +
                  word(member.size()) + "\0\0"s);
  return seeds;
}

// tare writes no IDX files.
Seeds idx_seeds() {
  Seeds seeds;
  const std::string labels = "\0\0\x08\1\0\0\0\2\0\1"s;
  for (const auto& [type, width] :
       {std::pair{'\x08', 1}, {'\x09', 1}, {'\x0b', 2}, {'\x0c', 4}, {'\x0d', 4}, {'\x0e', 8}}) {
    const std::string images =
        "\0\0"s + type + "\3\0\0\0\2\0\0\0\2\0\0\0\2"s + std::string(std::size_t{8} * width, '\1');
    seeds.insert(seeds.end(), {'\0' + images, '\1' + images, '\0' + gzipped(images)});
    seeds.push_back('\0' + fmt::format("{1}{0}{2}{0}{1}{0}{2}", then, images, labels));
  }
  return seeds;
}

Seeds csv_seeds() {
  const std::string table{small_table};
  std::string wide;
  for (const char c : table) wide += {c, '\0'};
  std::string long_table = "id\tx\ty\n";
  for (int row = 0; row < 30; ++row)
    long_table +=
        fmt::format("{}\t{}\t{}\n", row, row % 7 == 0 ? "low" : std::to_string(row), row % 3);
  return {
      "\0\0"s + table,
      "\2\0"s + table + then + "kind;size;day\r\nc;1,5;9.3.2024\r\n\r\nA;NA;\r\n",
      "\0\0\xff\xfe"s + wide,
      "\x10\0"s + wide,
      "\0\0"s + long_table + "Total\t435\t30\nSource: none\n",
      "\x08\0x|y\ncaf\xe9|a\ncaf\xe9|A\nb|bb\nb|BB\nb|a\n"s,
      "\0\0# t  x y\n1/2/45  1.5\t\"a b\"\n13/2/03 \"\" c\n1/3/68 2  c\n1/4/70 0.0 \"a b\"\n"s,
      "\0\x80,x,y\n0,AA,y\n1,Aa,n\n2,AA,y\n3,Aa,n\n4,0.0,n\n"s + then + "x,z\naa,1\nTotal,1\n",
      "\4\0001,a,2\n3,b,4\n5,a,6\n7,b,8\n"s + then + "1,2\n",
      "\0\0\xef\xbb\xbfsep=;\nA title\n# note\nx;y\n\"1.234,5 €\";007\n(3);007\n5%;01\n=\"4\";01\n"s,
      "\0\0\"x\",\"y\"\n\"a\",1,u\n\"b\",2,v\n\"c\",3,u\n\"d\",4,v\n"s,
      "\0\0t,x,y\n\"Mon, March 9th, 2024 2:05:30.5 pm\",5\" pipe,1.5\n13/3/24 "
      "14:05+02:00,\"a\n\"\"b\",2\n"
      "2024-03-09T10:00Z,5\" pipe,3\n9 Mar 2024,É,4\n"s};
}

Seeds onnx_seeds() {
  Seeds seeds;
  for (const ExportCase& it : export_cases()) {
    it.save(scratch("seed"));
    seeds.push_back(read_file(scratch("seed")));
  }
  const Graph empty{21, {}, {}, {{"x", DType::f32, Shape{onnx::free_size, 2, 3, 4}}}, {{"x"}}};
  Chooser chooser{1};
  for (const auto& [name, op] : onnx::operators()) {
    for (const Index opset : {10, 13, 21, 21}) {
      Graph graph = empty;
      graph.opset = opset;
      chooser.append(graph, op);
      seeds.push_back(bytes_of(graph));
    }
  }

  const auto add = [&](const std::vector<Node>& nodes, const std::map<std::string, Tensor>& stored,
                       const Shape& input = {onnx::free_size, 2, 3, 4}, Index opset = 21) {
    Graph graph{opset, nodes, {}, {{"x", DType::f32, input}}, {{"y"}}};
    for (const auto& [name, value] : stored) graph.initializers.push_back({name, value.value()});
    seeds.push_back(bytes_of(graph));
  };
  // One node, on x and then the others.
  const auto one = [&](const std::string& op, const Tensors& others,
                       const onnx::Settings& settings = {}, const Shape& input = {2, 2, 3, 4},
                       Index opset = 21) {
    Node node{op, {"x"}, {"y"}, settings};
    std::map<std::string, Tensor> stored;
    for (const Tensor& other : others) {
      node.inputs.push_back(other.defined() ? std::to_string(node.inputs.size()) : "");
      if (other.defined()) stored[node.inputs.back()] = other;
    }
    add({node}, stored, input, opset);
  };
  const auto branch = [](const std::string& op) {
    return std::make_shared<const Graph>(Graph{0, {{op, {"x"}, {op}}}, {}, {}, {{op}}});
  };
  add({{"If", {"c"}, {"y"}, {{"then_branch", branch("Relu")}, {"else_branch", branch("Neg")}}}},
      {{"c", ones({}, DType::boolean)}});
  add({{"SplitToSequence", {"x"}, {"s"}}, {"SequenceAt", {"s", "i"}, {"y"}}}, {{"i", scalar(1)}});
  add({{"Range", {"a", "b", "a"}, {"r"}}, {"Mod", {"r", "b"}, {"m"}}, {"Pow", {"m", "r"}, {"y"}}},
      {{"a", scalar(1)}, {"b", scalar(4)}});
  add({{"Split", {"x", "s"}, {"a", "b"}, {{"axis", 2}}},
       {"Concat", {"b", "a"}, {"y"}, {{"axis", 2}}}},
      {{"s", tensor({1, 2})}});
  add({{"Relu", {"v"}, {"w"}}, {"BatchNormalization", {"x", "v", "v", "v", "w"}, {"y"}}},
      {{"v", rand({2})}});
  add({{"Mul", {"v", "v"}, {"w"}}, {"Clip", {"x", "w"}, {"c"}}, {"Pad", {"c", "p", "w"}, {"y"}}},
      {{"v", rand({1})}, {"p", ones({8}, DType::i64)}});
  add({{"LayerNormalization", {"x", "v", "v"}, {"a", "b", "c"}}, {"Sum", {"a", "b", "c"}, {"y"}}},
      {{"v", rand({3, 1})}});
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    one("Resize", {{}, tensor({1.F, 1.F, 2.F, 0.5F})}, {{"mode", mode}});
    one("Resize", {{}, {}, tensor({2, 2, 5, 3})}, {{"mode", mode}, {"antialias", 1}});
  }
  for (const Shape& shape : {Shape{2, 2, 3}, Shape{2, 2, 3, 2}, Shape{2, 2, 2, 3, 2}}) {
    const Integers twos(shape.rank() - 2, 2);
    const onnx::Settings window{
        {"kernel_shape", twos}, {"strides", twos}, {"pads", Integers(2 * twos.size(), 1)}};
    for (const char* op : {"Conv", "ConvTranspose"})
      one(op, {ones(shape), ones({2})},
          {{"dilations", Integers(twos.size(), 1)}, {"strides", twos}}, shape);
    for (const char* op : {"MaxPool", "AveragePool"}) one(op, {}, window, shape);
  }
  for (const char* mode : {"constant", "reflect", "edge", "wrap"})
    one("Pad", {tensor({0, 0, 1, 1, 0, 0, 2, -1})}, {{"mode", mode}});
  for (const Index step : {1, -1})
    one("Slice", {tensor({1}), tensor({2 * step}), tensor({3}), tensor({step})});
  for (const char* op : {"Tile", "Expand", "Reshape"}) one(op, {tensor({2, 2, 3, 4})});
  for (const char* op : {"Gather", "GatherElements"}) one(op, {tensor({1, -1}, {1, 1, 1, 2})});
  for (const DType mask : {DType::f32, DType::boolean}) {
    one("Attention", {ones({2, 1, 2, 4}), ones({2, 1, 2, 1}), ones({3, 2}, mask)},
        {{"is_causal", 1}});
    one("Attention", {ones({2, 2, 4}), ones({2, 2, 2}), ones({2}, mask)},
        {{"q_num_heads", 2}, {"kv_num_heads", 2}}, {2, 3, 4});
  }
  for (const Index opset : {18, 21})
    one("GroupNormalization", {ones({2}), ones({2})}, {{"num_groups", 2}}, {2, 2, 3}, opset);
  one("BatchNormalization", Tensors(4, rand({1})), {{"training_mode", 1}}, {3});
  one("Gemm", {ones({3, 2}), ones({2})}, {{"alpha", 2.0}}, {2, 3});
  one("Dropout", {scalar(0.5F), ones({}, DType::boolean)}, {{"seed", 1}});

  // Nor does tare write external data. Protobuf merges a second graph field into the first.
  const auto field = [](char tag, const std::string& body) {
    return std::string{tag, static_cast<char>(body.size())} + body;
  };
  const auto entry = [&](const std::string& key, const std::string& value) {
    return field('\x6a', field('\x0a', key) + field('\x12', value));
  };
  add({{"Mul", {"x", "w"}, {"y"}}}, {});
  seeds.back() +=
      field('\x3a', field('\x2a', "\x08\4\x10\1" + field('\x42', "w") + entry("location", "data") +
                                      entry("offset", "8") + entry("length", "16") + "\x70\1"));
  return seeds;
}

Seeds expression_seeds() {
  return {"x*w + 1.5e-3\nx=2\nw=3", "sum(softmax(x) * -log(y)) / 2 ** -x\nx=[1, 2, 3]\ny=4,5,6",
          "max(tanh(α), pi) ^ e - mean(layer_norm(α))\nα=[0.5,-1]",
          "pow(abs(x), stop_gradient(x)) + min(relu(x))\nx=-0"};
}

}  // namespace

void write_seeds(const std::string& target, const std::filesystem::path& folder) {
  const std::map<std::string, Seeds (*)()> makers{{"safetensors", safetensors_seeds},
                                                  {"npy", npy_seeds},
                                                  {"idx", idx_seeds},
                                                  {"csv", csv_seeds},
                                                  {"onnx", onnx_seeds},
                                                  {"expression", expression_seeds}};
  int count = 0;
  for (const std::string& seed : makers.at(target)())
    write(folder / fmt::format("seed-{}", count++), seed);
}

std::string mutated_graph(std::string_view bytes, std::uint64_t seed) {
  Graph graph = onnx::read_graph(write(scratch("seed"), bytes));
  if (!graph.unsupported.empty()) return {};
  Chooser chooser{seed};
  for (std::size_t count = 1 + chooser.below(2); count > 0; --count) chooser.change(graph);
  return bytes_of(graph);
}

}  // namespace tare::fuzz
