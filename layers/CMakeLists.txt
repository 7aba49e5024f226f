tare_add_library(layers USES autograd kernels lib SOURCES
  src/attention.cpp
  src/basic_layers.cpp
  src/check.cpp
  src/conv_layers.cpp
  src/init.cpp
  src/key_patterns.cpp
  src/key_value_cache.cpp
  src/layer.cpp
  src/lora.cpp
  src/losses.cpp
  src/module.cpp
  src/multihead_attention.cpp
  src/norms/batch_norm_tools.cpp
  src/norms/definition.cpp
  src/norms/fused_norm.cpp
  src/norms/fusion.cpp
  src/norms/length_norms.cpp
  src/norms/lrn.cpp
  src/norms/names.cpp
  src/norms/norm_call.cpp
  src/norms/norm_layers.cpp
  src/norms/norms.cpp
  src/norms/row_derivatives.cpp
  src/norms/synchronized.cpp
  src/recurrent_layers.cpp
  src/recurrent_ops.cpp
  src/reparametrized.cpp
  src/rotary.cpp
  src/sequential.cpp
  src/state.cpp
  src/summary.cpp
  src/transformer.cpp
  src/unlisted.cpp
  src/walk.cpp
)
tare_unite(tare_layers src src/norms)
target_link_libraries(tare_layers PRIVATE fmt::fmt)
