tare_add_library(kernels USES base SOURCES
  src/lp_norm.cpp src/lrn_passes.cpp src/norm_checks.cpp src/norm_passes.cpp src/norm_plan.cpp
  src/row_derivative.cpp src/statistics.cpp src/status.cpp)
target_include_directories(tare_kernels PRIVATE ../../lib/src)  # for the activations' vector maths
tare_add_simd_sources(tare_kernels src/lp_loops.cpp src/lrn_loops.cpp src/norm_column_loops.cpp
                      src/norm_merge_loops.cpp src/norm_run_loops.cpp src/pool_loops.cpp
                      src/row_derivative_loops.cpp)
target_compile_options(tare_kernels PRIVATE -fno-exceptions -fno-trapping-math -fopenmp-simd)
