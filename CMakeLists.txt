cmake_minimum_required(VERSION 3.22)
project(tare VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Neural network training with exact, fast normalization")

option(TARE_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TARE_BUILD_COMMAND "Build the tare command" ${PROJECT_IS_TOP_LEVEL})
option(TARE_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TARE_KERNELS_ONLY "Build only tare::kernels, which needs nothing but xsimd" OFF)
option(TARE_SIMD "Compile SIMD kernels beside the scalar ones" ON)
option(TARE_ONEDNN "Use oneDNN, if found, for f32 convolution and matmul" ON)
option(TARE_OPENMP "Use OpenMP, if found, for threads" ON)
option(TARE_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(lib)
add_subdirectory(layers/kernels)

if(NOT TARE_KERNELS_ONLY)
  add_subdirectory(autograd)
  add_subdirectory(layers)
  add_subdirectory(optim)
  add_subdirectory(train)
  tare_add_umbrella(lib autograd layers optim train)

  if(TARE_BUILD_COMMAND OR TARE_BUILD_TESTS)
    add_subdirectory(tools)
  endif()
  if(TARE_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()

if(TARE_INSTALL)
  include(cmake/Install.cmake)
endif()
