add_executable(bench_norms bench/norms.cpp)
tare_configure(bench_norms)
target_link_libraries(bench_norms PRIVATE tare::tare fmt::fmt)
