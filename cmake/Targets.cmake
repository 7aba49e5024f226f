set(TARE_ISAS scalar)
if(TARE_SIMD AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND TARE_ISAS sse2 avx2 avx512)
elseif(TARE_SIMD AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND TARE_ISAS neon)
endif()
string(TOLOWER "${TARE_SIMD}" wanted)
if(TARE_SIMD AND NOT wanted MATCHES "^(on|yes|y|true|1)$")
  string(REGEX REPLACE "[;, ]+" "|" wanted "scalar;${wanted}")
  if(NOT wanted MATCHES "^scalar(\\|(scalar|sse2|avx2|avx512|neon))+$")
    message(FATAL_ERROR "TARE_SIMD is '${TARE_SIMD}', not ON, OFF or a list of sse2, avx2, avx512 and neon")
  endif()
  list(FILTER TARE_ISAS INCLUDE REGEX "^(${wanted})$")
endif()
set(TARE_FLAGS_avx2 -mavx2 -mfma -mf16c)
set(TARE_FLAGS_avx512 ${TARE_FLAGS_avx2} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)

if(APPLE)
  set(TARE_ORIGIN @loader_path)
else()
  set(TARE_ORIGIN $ORIGIN)
endif()

# The settings of everything that we compile.
function(tare_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
  # No contraction: a backward kernel must round as its forward did to find the same ReLU mask.
  # A parent project that names no build type still gets optimized code.
  target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=off -fno-math-errno
                         $<$<BOOL:${TARE_WERROR}>:-Werror> $<$<CONFIG:>:-O2>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 sees an overlap in "text" + std::string where there is none.
    target_compile_options(${target} PRIVATE -fno-semantic-interposition
                           $<$<VERSION_LESS:$<CXX_COMPILER_VERSION>,13>:-Wno-restrict>)
  endif()
  foreach(isa IN LISTS TARE_ISAS)
    string(TOUPPER ${isa} name)
    target_compile_definitions(${target} PRIVATE TARE_HAS_${name})
  endforeach()
endfunction()

# The library tare::NAME. USES names the tare libraries below it, whose internal/ it may include.
function(tare_add_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_library(tare_${name} ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  add_library(tare::${name} ALIAS tare_${name})
  tare_configure(tare_${name})
  set_target_properties(tare_${name} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH ${TARE_ORIGIN}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        TARE_INTERNAL ${CMAKE_CURRENT_SOURCE_DIR}/internal)
  target_include_directories(tare_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  foreach(used IN LISTS arg_USES)
    target_link_libraries(tare_${name} PUBLIC tare_${used})
  endforeach()
  tare_use_internals(tare_${name} ${name} ${arg_USES})
endfunction()

function(tare_use_internals target)
  foreach(used IN LISTS ARGN)
    target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:tare_${used},TARE_INTERNAL>)
  endforeach()
endfunction()

# Compiles each of the folders as one translation unit, so that the headers are parsed once.
function(tare_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(folder ${source} DIRECTORY)
    if(folder IN_LIST ARGN)
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

# Compiles the sources into `target` once for each instruction set.
function(tare_add_simd_sources target)
  foreach(isa IN LISTS TARE_ISAS)
    set(objects ${target}_${isa})
    string(TOUPPER ${isa} name)
    add_library(${objects} OBJECT ${ARGN})
    tare_configure(${objects})
    target_link_libraries(${objects} PRIVATE xsimd)
    target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${objects} PRIVATE TARE_THIS_ISA=${isa} TARE_FOR_${name})
    # Optimized in every build type: an inline function left out of line could be shared with
    # code that must run on an older CPU.
    target_compile_options(${objects} PRIVATE -O3 -fno-exceptions ${TARE_FLAGS_${isa}})
    # xsimd's exp converts lanes to integers that it then discards. The scalar copy stays checked.
    if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]*undefined" AND NOT isa STREQUAL "scalar")
      target_compile_options(${objects} PRIVATE -fno-sanitize=float-cast-overflow)
    endif()
    if(NOT isa MATCHES "avx2|neon")
      set_target_properties(${objects} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
    if(TARE_FLAGS_${isa})
      set_property(GLOBAL APPEND PROPERTY TARE_WIDE_OBJECTS $<TARGET_OBJECTS:${objects}>)
    endif()
  endforeach()
endfunction()

# tare::tare and <tare/tare.hpp>, over the given folders.
function(tare_add_umbrella)
  add_library(tare INTERFACE)
  add_library(tare::tare ALIAS tare)
  set(TARE_INCLUDES "")
  foreach(folder IN LISTS ARGN)
    target_link_libraries(tare INTERFACE tare_${folder})
    set(root ${PROJECT_SOURCE_DIR}/${folder}/include)
    file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${root} ${root}/tare/*.hpp)
    list(FILTER headers EXCLUDE REGEX "/(catch2|eigen|xtensor)\\.hpp$")
    foreach(header IN LISTS headers)
      string(APPEND TARE_INCLUDES "#include <${header}>\n")
    endforeach()
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/tare.hpp.in include/tare/tare.hpp @ONLY)
  target_include_directories(tare INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
endfunction()
