tare_add_library(autograd USES lib SOURCES
  src/attributes.cpp
  src/backward.cpp
  src/check/check.cpp
  src/check/culprit.cpp
  src/check/differences.cpp
  src/check/excuses.cpp
  src/check/forms.cpp
  src/check/pattern.cpp
  src/check/point.cpp
  src/check/search.cpp
  src/derivatives.cpp
  src/detect_nan.cpp
  src/fused.cpp
  src/gaps.cpp
  src/gradients.cpp
  src/mixed_precision.cpp
  src/operation.cpp
  src/ops/arithmetic.cpp
  src/ops/conv.cpp
  src/ops/elementwise.cpp
  src/ops/indexing.cpp
  src/ops/logic.cpp
  src/ops/matmul.cpp
  src/ops/padding.cpp
  src/ops/pooling.cpp
  src/ops/reductions.cpp
  src/ops/remap.cpp
  src/ops/resampling.cpp
  src/ops/shaping.cpp
  src/ops/softmax.cpp
  src/parameter.cpp
  src/pictures/graph.cpp
  src/pictures/graphviz.cpp
  src/pictures/notation.cpp
  src/pictures/page.cpp
  src/pictures/pictures.cpp
  src/pictures/story.cpp
  src/profile.cpp
  src/random.cpp
  src/read_watch.cpp
  src/record.cpp
  src/recording.cpp
  src/rule_call.cpp
  src/rule_watch.cpp
  src/sums.cpp
  src/tape.cpp
  src/tensor.cpp
  src/trace.cpp
  src/tracer.cpp
  src/trial.cpp
)
tare_unite(tare_autograd src src/check src/ops src/pictures)
target_link_libraries(tare_autograd PRIVATE fmt::fmt)
# A scalar op is mostly calls between the engine's functions, which -fPIC alone would not inline.
target_compile_options(tare_autograd PRIVATE $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
