# Sets ROCM_HEADERS, which only tests need. scripts/setup-rocm puts them in the build folder.
find_path(ROCM_HEADERS hip/hip_runtime_api.h NO_DEFAULT_PATH PATH_SUFFIXES include
          PATHS ${PROJECT_BINARY_DIR}/rocm ENV ROCM_PATH /opt/rocm)
