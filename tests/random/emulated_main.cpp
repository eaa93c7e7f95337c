// A program apart, since the emulator brings AddressSanitizer, which a real GPU's driver cannot run under.
#include <cstdio>
#include <string>

#include "emulator/emulator.h"
#include "random/search.h"

int main(int count, char** arguments) {
  if (count != 3) {
    std::fputs("usage: random_graphs_emulated FIRST_SEED COUNT\n", stderr);
    return 2;
  }
  const auto target = gk::emulator::make_target();
  return gk::random_graphs::search(target, std::stoull(arguments[1]), std::stoull(arguments[2])) ? 0 : 1;
}
