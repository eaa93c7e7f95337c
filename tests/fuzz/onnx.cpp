// Any bytes must give a module, or an error that blames the model.
#include <cstdint>

#include "base/error.h"
#include "import/onnx/import.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    gk::onnx::import_bytes(std::as_bytes(std::span(data, size)), "tests/cases/external_data_side_files");
  } catch (const gk::Error& error) {
    if (error.kind() == gk::ErrorKind::internal) throw;
  }
  return 0;
}
