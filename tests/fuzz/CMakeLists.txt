# One program holds every target. Without TARE_FUZZ its sources are only listed, for the linter.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL targets.cpp inputs.cpp)
tare_configure(fuzz_targets)
tare_use_internals(fuzz_targets tools onnx lib)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC tare_tools tare::onnx ZLIB::ZLIB)

if(TARE_FUZZ)
  # Only the library's coverage should guide the search.
  foreach(target fuzz_targets onnx_export_cases)
    target_compile_options(${target} PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
  endforeach()
  add_executable(tare_fuzz EXCLUDE_FROM_ALL)
  target_link_libraries(tare_fuzz PRIVATE fuzz_targets onnx_export_cases)
  target_link_options(tare_fuzz PRIVATE -fsanitize=fuzzer)
  add_custom_target(fuzzers DEPENDS tare_fuzz)
endif()
