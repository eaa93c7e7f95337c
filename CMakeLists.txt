cmake_minimum_required(VERSION 3.22)
project(graphkiln VERSION 0.1.0 LANGUAGES C CXX)

option(GRAPHKILN_TESTS "Build the tests" ON)
option(GRAPHKILN_WERROR "Treat warnings as errors" OFF)

include(cmake/Settings.cmake)
include(cmake/Layers.cmake)
include(cmake/Dependencies.cmake)

gk_layer(base FOLDERS base sym LINKS Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(gk_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
gk_layer(ir FOLDERS ir LINKS gk_base)
gk_layer(ops FOLDERS ops ref LINKS gk_ir)
# The reference's inner loops are here, and whole models must run through them in seconds.
set_source_files_properties(src/ref/elements.cpp src/ref/products.cpp PROPERTIES COMPILE_OPTIONS -O3)
gk_layer(import FOLDERS import LINKS gk_ops)
gk_layer(passes FOLDERS passes LINKS gk_ops)
gk_layer(kir FOLDERS kir LINKS gk_passes)
gk_layer(runtime FOLDERS runtime LINKS gk_kir)
gk_layer(saved FOLDERS saved LINKS gk_runtime)
target_link_libraries(gk_saved PRIVATE nlohmann_json::nlohmann_json)
# Every byte of a saved program passes through these.
set_source_files_properties(src/base/content_hash.cpp src/saved/base64.cpp PROPERTIES COMPILE_OPTIONS -O2)
gk_layer(quantize FOLDERS quantize LINKS gk_runtime)
set_source_files_properties(src/quantize/rounding.cpp PROPERTIES COMPILE_OPTIONS -O3)

# These have dependencies or generated files of their own.
foreach(folder src/targets/cpu src/targets/gpu src/targets/cuda src/targets/hip src/targets/vendors
               src/api src/ort tools/driver)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

include(cmake/Install.cmake)

if(GRAPHKILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
