gk_test(cuda LINKS gk_gpu_suite)
# Without a toolkit, the tests of our declarations against its headers skip.
find_path(CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS)
  target_include_directories(test_cuda SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
target_compile_options(test_cuda PRIVATE -Wno-deprecated-declarations)
