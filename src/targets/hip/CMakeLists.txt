gk_layer(hip FOLDERS targets/hip LINKS gk_gpu)
gk_embed(gk_hip gk::hip::embedded_headers ${CMAKE_CURRENT_SOURCE_DIR}/device
         ${CMAKE_CURRENT_SOURCE_DIR}/device/intrinsics.cuh)
