# ONNX Runtime's execution provider is part of libgraphkiln.so. libgraphkiln_ort.so is the plugin that leads to it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gk_ort OBJECT ${sources})
target_link_libraries(gk_ort PRIVATE gk_api)
set_source_files_properties(factory.cpp PROPERTIES COMPILE_DEFINITIONS GRAPHKILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(graphkiln_c PRIVATE gk_ort)

add_library(graphkiln_ort MODULE plugin/entry.cpp)
target_include_directories(graphkiln_ort PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(graphkiln_ort PRIVATE graphkiln_c)
# It stays loaded once it is unregistered, since the CPU target's threads outlive every session.
target_link_options(graphkiln_ort PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
set_target_properties(graphkiln_ort PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
