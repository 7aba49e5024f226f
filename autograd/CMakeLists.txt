tare_add_library(autograd USES lib SOURCES
  src/attributes.cpp src/backward.cpp src/derivatives.cpp src/gaps.cpp src/gradients.cpp
  src/mixed_precision.cpp src/random.cpp
  src/parameter.cpp src/record.cpp src/tape.cpp src/tensor.cpp src/trace.cpp
  src/detect_nan.cpp src/profile.cpp src/read_watch.cpp src/rule_watch.cpp
  src/check/check.cpp src/check/culprit.cpp src/check/differences.cpp src/check/forms.cpp
  src/check/pattern.cpp src/check/search.cpp src/trial.cpp
  src/check/excuses.cpp src/check/point.cpp
  src/pictures/graph.cpp src/pictures/notation.cpp src/pictures/page.cpp src/pictures/pictures.cpp
  src/pictures/graphviz.cpp src/pictures/story.cpp
  src/ops/arithmetic.cpp src/ops/conv.cpp src/ops/elementwise.cpp src/ops/matmul.cpp
  src/ops/indexing.cpp src/ops/logic.cpp src/ops/remap.cpp src/ops/resampling.cpp
  src/ops/pooling.cpp src/ops/reductions.cpp src/ops/shaping.cpp)
tare_unite(tare_autograd src/check src/ops src/pictures)
target_link_libraries(tare_autograd PRIVATE fmt::fmt)
