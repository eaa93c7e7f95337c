find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(graphkiln ${sources})
target_link_libraries(graphkiln PRIVATE gk_api CLI11::CLI11 nlohmann_json::nlohmann_json)
# These run once, and optimizing them would double the time that they take to build.
set_source_files_properties(options.cpp sizes.cpp trace.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(options.cpp selftest.cpp PROPERTIES COMPILE_DEFINITIONS GRAPHKILN_VERSION="${PROJECT_VERSION}")
