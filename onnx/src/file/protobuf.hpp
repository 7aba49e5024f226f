// ONNX's message classes. Version 1.12 lacks the `metadata_props` of graphs, nodes and values.
#pragma once

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <climits>
#include <filesystem>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace tare::onnx {

namespace proto = ::ONNX_NAMESPACE;

// Keys of metadata.
inline constexpr const char* kind_key = "pkg.torch.export.graph_signature.InputSpec.kind";
inline constexpr const char* signature_key = "pkg.torch.export.ExportedProgram.graph_signature";
inline constexpr const char* fx_node_key = "pkg.torch.onnx.fx_node";
inline constexpr const char* folded_from_key = "pkg.onnxscript.optimizer.folded_from";
inline constexpr const char* running_var_key = "tare.running_var";
inline constexpr const char* padding_index_key = "tare.padding_idx";

template <class Message>
constexpr int metadata_field = std::is_same_v<Message, proto::GraphProto>  ? 16
                               : std::is_same_v<Message, proto::NodeProto> ? 9
                                                                           : 4;

/// Of a graph, a node or a value; empty if it has none under that key.
template <class Message>
std::string metadata_of(const Message& message, std::string_view key) {
  if constexpr (requires { message.metadata_props(); }) {
    for (const auto& entry : message.metadata_props()) {
      if (entry.key() == key) return std::string{entry.value()};
    }
  } else {
    for (int i = 0; i < message.unknown_fields().field_count(); ++i) {
      const auto& field = message.unknown_fields().field(i);
      if (proto::StringStringEntryProto entry;
          field.number() == metadata_field<Message> &&
          field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED &&
          entry.ParseFromString(field.length_delimited()) && entry.key() == key)
        return std::string{entry.value()};
    }
  }
  return "";
}

/// Adds nothing for an empty value.
template <class Message>
void add_metadata(Message& message, const std::string& key, const std::string& value) {
  if (value.empty()) return;
  proto::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(value);
  if constexpr (requires { message.metadata_props(); }) {
    *message.add_metadata_props() = entry;
  } else {
    message.mutable_unknown_fields()->AddLengthDelimited(metadata_field<Message>,
                                                         entry.SerializeAsString());
  }
}

inline std::string bytes_of(const proto::ModelProto& model, const std::filesystem::path& path) {
  if (const std::size_t size = model.ByteSizeLong(); size > INT_MAX)
    fail("{}: the model takes {}; the limit of one file is 2 GiB", path.string(), bytes_text(size));
  return model.SerializeAsString();
}

}  // namespace tare::onnx
