# <migraphx/migraphx.h> and <migraphx/migraphx.hpp> give every name of the C interface MIGraphX's prefix.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/graphkiln/c/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(text "")
foreach(header ${headers})
  file(READ ${header} part)
  string(APPEND text "${part}")
endforeach()
string(REGEX REPLACE "GRAPHKILN_HANDLE\\(([a-z_]+)\\);"
                     "graphkiln_\\1 graphkiln_\\1_t const_graphkiln_\\1_t graphkiln_\\1_destroy graphkiln_\\1_assign_to"
                     text "${text}")
string(REGEX MATCHALL "(const_)?graphkiln_[a-z][a-z0-9_]*" names "${text}")
list(REMOVE_DUPLICATES names)
set(aliases "#pragma once\n#include <graphkiln/graphkiln.h>\n")
foreach(name ${names})
  string(REPLACE graphkiln migraphx alias ${name})
  string(APPEND aliases "#define ${alias} ${name}\n")
endforeach()
file(CONFIGURE OUTPUT include/migraphx/migraphx.h CONTENT "${aliases}")
file(CONFIGURE OUTPUT include/migraphx/migraphx.hpp CONTENT
     "#pragma once\n#include <graphkiln/graphkiln.hpp>\n#include <migraphx/migraphx.h>\nnamespace migraphx = graphkiln;\n")
target_include_directories(graphkiln_c INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/migraphx TYPE INCLUDE COMPONENT development)
