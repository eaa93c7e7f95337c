gk_layer(cuda FOLDERS targets/cuda LINKS gk_gpu)
gk_embed(gk_cuda gk::cuda::embedded_headers ${CMAKE_CURRENT_SOURCE_DIR}/device
         ${CMAKE_CURRENT_SOURCE_DIR}/device/intrinsics.cuh)
