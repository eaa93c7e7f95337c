# The component `runtime` is what a Python wheel holds; `development` adds what C and C++ programs build against.
include(GNUInstallDirs)

set_target_properties(graphkiln_c PROPERTIES EXPORT_NAME graphkiln)
install(TARGETS graphkiln COMPONENT runtime)
install(TARGETS graphkiln_c EXPORT graphkiln
        LIBRARY COMPONENT runtime
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
install(EXPORT graphkiln FILE graphkilnConfig.cmake NAMESPACE graphkiln::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/graphkiln COMPONENT development)

# <migraphx/migraphx.h> and <migraphx/migraphx.hpp> give every name of the C interface MIGraphX's prefix.
set(header ${PROJECT_SOURCE_DIR}/include/graphkiln/graphkiln.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
string(REGEX REPLACE "GRAPHKILN_HANDLE\\(([a-z_]+)\\);"
                     "graphkiln_\\1_t const_graphkiln_\\1_t graphkiln_\\1_destroy" text "${text}")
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
