gk_test(hip LINKS gk_gpu_suite gk_api)
# Without ROCm's headers, the tests of our declarations against them skip.
include(${PROJECT_SOURCE_DIR}/cmake/RocmHeaders.cmake)
if(ROCM_HEADERS)
  target_include_directories(test_hip SYSTEM PRIVATE ${ROCM_HEADERS})
  target_compile_definitions(test_hip PRIVATE GK_HAS_ROCM_HEADERS __HIP_PLATFORM_AMD__)
endif()
find_program(AMD_CLANG NAMES clang-22 clang-19)
target_compile_definitions(test_hip PRIVATE GK_CLANG="${AMD_CLANG}"
                                            GK_CLANG_LANGUAGE="${CMAKE_CURRENT_SOURCE_DIR}/clang_language.cuh")
