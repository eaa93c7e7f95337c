# Only Highway's headers are used, so the binaries need no libhwy.
gk_layer(cpu FOLDERS targets/cpu LINKS gk_runtime)
target_include_directories(gk_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})

file(GLOB hot_sources CONFIGURE_DEPENDS simd/*.cpp loops/scalar_ops.cpp loops/tile.cpp loops/program.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "-O2;-fno-math-errno")
