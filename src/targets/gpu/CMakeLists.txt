include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

gk_layer(gpu FOLDERS targets/gpu LINKS gk_runtime)
file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS *.cuh)
gk_embed(gk_gpu gk::gpu::embedded_headers ${PROJECT_SOURCE_DIR}/src ${device_headers})
