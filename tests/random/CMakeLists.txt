add_library(gk_random_graphs STATIC differ.cpp recipe.cpp search.cpp steps.cpp)
target_include_directories(gk_random_graphs PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(gk_random_graphs PRIVATE -O0)
target_link_libraries(gk_random_graphs PUBLIC gk_runtime)

add_executable(random_graphs main.cpp)
target_link_libraries(random_graphs PRIVATE gk_random_graphs gk_cpu gk_vendors)
add_test(NAME random_graphs COMMAND random_graphs cpu 0 600)

add_executable(random_graphs_emulated emulated_main.cpp)
target_link_libraries(random_graphs_emulated PRIVATE gk_random_graphs gk_emulator)
add_test(NAME random_graphs_emulated COMMAND random_graphs_emulated 0 8)
