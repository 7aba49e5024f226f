tare_add_library(optim USES autograd lib SOURCES
  src/clipping.cpp src/flat_parameters.cpp src/lbfgs.cpp src/line_search.cpp src/moving_average.cpp
  src/optimizers.cpp src/schedules.cpp src/state.cpp)
tare_unite(tare_optim src)
target_link_libraries(tare_optim PRIVATE fmt::fmt)
