tare_add_library(train USES layers optim lib SOURCES
  src/dataset.cpp src/evaluate.cpp src/sources.cpp)
target_link_libraries(tare_train PRIVATE fmt::fmt)
