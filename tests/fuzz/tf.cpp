// Any bytes must give a module, or an error that blames the graph.
#include <cstdint>

#include "base/error.h"
#include "import/tf/import.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    gk::tf::import_bytes(std::as_bytes(std::span(data, size)));
  } catch (const gk::Error& error) {
    if (error.kind() == gk::ErrorKind::internal) throw;
  }
  return 0;
}
