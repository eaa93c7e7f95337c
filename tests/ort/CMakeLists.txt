gk_test(ort LINKS gk_base)
# scripts/setup-ort puts the headers there. Without them the tests skip.
find_path(ORT_HEADERS onnxruntime_ep_c_api.h NO_DEFAULT_PATH
          PATHS ${PROJECT_BINARY_DIR}/onnxruntime/include/onnxruntime/core/session)
if(ORT_HEADERS)
  target_include_directories(test_ort SYSTEM PRIVATE ${ORT_HEADERS})
  target_compile_definitions(test_ort PRIVATE GK_HAS_ORT_HEADERS)
  target_compile_options(test_ort PRIVATE -Wno-ignored-attributes)
endif()
