# Builds against an installed graphkiln: cmake -S examples -B FOLDER -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(graphkiln_examples LANGUAGES CXX)

if(NOT TARGET graphkiln::graphkiln)
  find_package(graphkiln 0.1 REQUIRED)
endif()

add_executable(dynamic_batch dynamic_batch.cpp)
target_compile_features(dynamic_batch PRIVATE cxx_std_17)
target_link_libraries(dynamic_batch PRIVATE graphkiln::graphkiln)
