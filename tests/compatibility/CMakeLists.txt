# test_install.py builds these against the installed package. This target gives clang-tidy their commands.
add_library(compatibility_sources OBJECT EXCLUDE_FROM_ALL every_function.c idioms.cpp)
target_link_libraries(compatibility_sources PRIVATE graphkiln_c)
set_target_properties(compatibility_sources PROPERTIES C_STANDARD 99)
