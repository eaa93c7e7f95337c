add_library(gk_gpu_suite STATIC suite.cpp)
target_link_libraries(gk_gpu_suite PUBLIC gk_vendors gk_emulator GTest::gtest)
