#include "identity.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <typeinfo>

#include "../data/sources.hpp"
#include "lib/rewind.hpp"

namespace tare {
namespace {

std::vector<Array> arrays_of(const Dataset& data, Index row) {
  const Batch example = data.get({&row, 1});
  std::vector<Array> arrays{example.inputs.value(), example.labels.value()};
  for (const Tensor& x : example.extra_inputs) arrays.push_back(x.value());
  return arrays;
}

// FNV-1a over some rows from all through the data.
Index fingerprint(const Dataset& data) {
  constexpr Index most_rows = 256;
  const Rewind rewind;
  default_generator() = Generator{};
  std::uint64_t hash = 0xcbf29ce484222325;
  const Index count = std::min(data.size(), most_rows);
  for (Index i = 0; i < count; ++i) {
    for (const Array& x : arrays_of(data, i * data.size() / count)) {
      for (const std::uint8_t byte :
           std::span{static_cast<const std::uint8_t*>(x.data()), x.bytes()})
        hash = (hash ^ byte) * 0x100000001b3;
    }
  }
  return static_cast<Index>(hash);
}

}  // namespace

StateDict identity_of(const Dataset& data, Index batch_size) {
  StateDict identity{{"examples", scalar(data.size()).value()},
                     {"batch_size", scalar(batch_size).value()},
                     {"ignore_index", scalar(data.legend().ignore_index).value()}};
  if (const Index hash = fingerprint(data); hash == fingerprint(data))
    identity["fingerprint"] = scalar(hash).value();
  return identity;
}

void add_checksum(StateDict& identity, const std::string& name, const Dataset* data) {
  if (data == nullptr || typeid(*data) != typeid(TensorDataset)) return;
  uLong checksum = 0;
  for (Index row = 0; row < data->size(); ++row) {
    for (const Array& x : arrays_of(*data, row)) {
      if (x.bytes() > 0)
        checksum = crc32_z(checksum, static_cast<const Bytef*>(x.data()), x.bytes());
    }
  }
  identity[name] = scalar(static_cast<Index>(checksum)).value();
}

void migrate_identity(StateDict& stored, const Dataset& data) {
  if (stored.contains("train_checksum") || typeid(data) != typeid(TensorDataset)) return;
  const DataLegend legend = data.legend();
  if (legend.row_name && is_image_name(legend.row_name(0))) stored.erase("fingerprint");
}

std::optional<std::string> first_difference(const StateDict& a, const StateDict& b) {
  for (const auto& [name, value] : a) {
    const auto other = b.find(name);
    if (other == b.end()) continue;
    if (value.bytes() != other->second.bytes() ||
        std::memcmp(value.data(), other->second.data(), value.bytes()) != 0)
      return name;
  }
  return std::nullopt;
}

}  // namespace tare
