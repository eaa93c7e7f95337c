# Builds against an installed graphkiln: cmake -S examples -B FOLDER -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(graphkiln_examples LANGUAGES CXX)

if(NOT TARGET graphkiln::graphkiln)
  find_package(graphkiln 0.1 REQUIRED)
endif()

foreach(example custom_operator dynamic_batch parse_save_load resnet50 stable_diffusion trace_callback)
  add_executable(${example} ${example}.cpp)
  target_compile_features(${example} PRIVATE cxx_std_17)
  target_link_libraries(${example} PRIVATE graphkiln::graphkiln)
endforeach()
target_link_libraries(custom_operator PRIVATE ${CMAKE_DL_LIBS})
