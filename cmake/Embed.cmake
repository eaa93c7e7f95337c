# gk_embed(TARGET FUNCTION BASE FILES...): gives TARGET `std::vector<gk::gpu::Header> FUNCTION()`, which returns
# the text of the files, named by their paths from BASE.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(gk_embed target function base)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${target}_headers.cpp)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DFUNCTION=${function} -DBASE=${base} "-DFILES=${ARGN}"
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    target_sources(${target} PRIVATE ${output})
  endfunction()
  return()
endif()

set(code "#include \"targets/gpu/compiler.h\"\n\n")
string(REGEX MATCH "^(.*)::(.*)$" unused ${FUNCTION})
string(APPEND code "namespace ${CMAKE_MATCH_1} {\nstd::vector<gk::gpu::Header> ${CMAKE_MATCH_2}() {\n  return {\n")
foreach(file ${FILES})
  file(READ ${file} text)
  file(RELATIVE_PATH name ${BASE} ${file})
  string(APPEND code "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${code}  };\n}\n}\n")
