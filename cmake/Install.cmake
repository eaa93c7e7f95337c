# The component `runtime` is what a Python wheel holds; `development` adds what C and C++ programs build against.
include(GNUInstallDirs)

set_target_properties(graphkiln_c PROPERTIES EXPORT_NAME graphkiln)
install(TARGETS graphkiln COMPONENT runtime)
install(TARGETS graphkiln_c EXPORT graphkiln
        LIBRARY COMPONENT runtime
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS graphkiln_ort LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
install(EXPORT graphkiln FILE graphkilnConfig.cmake NAMESPACE graphkiln::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/graphkiln COMPONENT development)

# Every later release keeps the interface.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(graphkilnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/graphkilnConfigVersion.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/graphkiln COMPONENT development)

include(${CMAKE_CURRENT_LIST_DIR}/Compatibility.cmake)
