file(GLOB sources CONFIGURE_DEPENDS *.cpp listing/*.cpp listing/operators/*.cpp)
add_library(gk_api STATIC ${sources})
target_link_libraries(gk_api PUBLIC gk_import gk_quantize gk_saved gk_cpu gk_vendors)

# libgraphkiln.so exports the C interface and nothing else.
file(GLOB c_sources CONFIGURE_DEPENDS c/*.cpp)
add_library(graphkiln_c SHARED ${c_sources})
add_library(graphkiln::graphkiln ALIAS graphkiln_c)
set_target_properties(graphkiln_c PROPERTIES OUTPUT_NAME graphkiln)
set_source_files_properties(c/status.cpp PROPERTIES COMPILE_DEFINITIONS GRAPHKILN_VERSION="${PROJECT_VERSION}")
target_include_directories(graphkiln_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(graphkiln_c PRIVATE gk_api nlohmann_json::nlohmann_json)
target_link_options(graphkiln_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                        LINKER:--no-undefined)
