# find_package(migraphx) gives graphkiln under the name of MIGraphX's C library.
include(${CMAKE_CURRENT_LIST_DIR}/../graphkiln/graphkilnConfig.cmake)
if(NOT TARGET migraphx::c)
  add_library(migraphx::c INTERFACE IMPORTED)
  set_target_properties(migraphx::c PROPERTIES INTERFACE_LINK_LIBRARIES graphkiln::graphkiln)
endif()
