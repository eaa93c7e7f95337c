# What a C or C++ program for MIGraphX builds against: its headers, and find_package(migraphx).
# <migraphx/migraphx.h> gives every name of the C interface MIGraphX's prefix.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/graphkiln/c/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(text "")
foreach(header ${headers})
  file(READ ${header} part)
  string(APPEND text "${part}")
endforeach()
string(REGEX REPLACE "GRAPHKILN_HANDLE\\(([a-z0-9_]+)\\);"
                     "graphkiln_\\1 graphkiln_\\1_t const_graphkiln_\\1_t graphkiln_\\1_destroy graphkiln_\\1_assign_to"
                     text "${text}")
string(REGEX MATCHALL "(const_)?graphkiln_[a-z][a-z0-9_]*" names "${text}")
list(REMOVE_DUPLICATES names)
set(aliases "#pragma once\n")
foreach(name ${names})
  string(REPLACE graphkiln migraphx alias ${name})
  string(APPEND aliases "#define ${alias} ${name}\n")
endforeach()
file(CONFIGURE OUTPUT include/migraphx/names.h CONTENT "${aliases}")
target_include_directories(graphkiln_c INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
install(FILES ${PROJECT_BINARY_DIR}/include/migraphx/names.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/migraphx COMPONENT development)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/migraphx-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/migraphx COMPONENT development)
