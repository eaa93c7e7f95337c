find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(graphkiln ${sources})
target_link_libraries(graphkiln PRIVATE gk_api CLI11::CLI11)
# The parser runs once, and optimizing it would double the time that it takes to build.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(options.cpp selftest.cpp PROPERTIES COMPILE_DEFINITIONS GRAPHKILN_VERSION="${PROJECT_VERSION}")
