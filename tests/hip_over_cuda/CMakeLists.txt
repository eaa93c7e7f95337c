# ROCm's libraries, made of NVIDIA's, so that the HIP target can run on an NVIDIA card. See docs/amd.md.
include(${PROJECT_SOURCE_DIR}/cmake/RocmHeaders.cmake)
find_package(CUDAToolkit QUIET)
if(NOT ROCM_HEADERS OR NOT TARGET CUDA::cuda_driver OR NOT TARGET CUDA::nvrtc)
  return()
endif()

add_library(hip_over_cuda SHARED compiler.cpp runtime.cpp)
gk_embed(hip_over_cuda gk::hip_over_cuda::embedded_headers ${PROJECT_SOURCE_DIR}
         ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.cuh ${PROJECT_SOURCE_DIR}/src/targets/cuda/device/intrinsics.cuh)
target_include_directories(hip_over_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(hip_over_cuda SYSTEM PRIVATE ${ROCM_HEADERS})
target_compile_definitions(hip_over_cuda PRIVATE __HIP_PLATFORM_AMD__)
target_compile_options(hip_over_cuda PRIVATE -O0 -fvisibility=default)
target_link_libraries(hip_over_cuda PRIVATE CUDA::cuda_driver CUDA::nvrtc)

# It has a folder of its own, or graphkiln would find it unasked. The path to the driver's stub must not stay in it.
set(folder ${PROJECT_BINARY_DIR}/hip_over_cuda)
set_target_properties(hip_over_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} SKIP_BUILD_RPATH ON)
file(MAKE_DIRECTORY ${folder})
foreach(name libamdhip64.so.7 libhiprtc.so.7 libamd_comgr.so.3)
  file(CREATE_LINK libhip_over_cuda.so ${folder}/${name} SYMBOLIC)
endforeach()
