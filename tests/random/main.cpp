#include <cstdio>
#include <string>

#include "random/search.h"
#include "targets/cpu/target.h"
#include "targets/vendors/choice.h"

int main(int count, char** arguments) {
  const std::string name = count == 4 ? arguments[1] : "";
  if (name != "cpu" && name != "gpu") {
    std::fputs("usage: random_graphs cpu|gpu FIRST_SEED COUNT\n", stderr);
    return 2;
  }
  const auto target = name == "cpu" ? gk::cpu::make_target() : gk::vendors::installed().make_target();
  return gk::random_graphs::search(target, std::stoull(arguments[2]), std::stoull(arguments[3])) ? 0 : 1;
}
