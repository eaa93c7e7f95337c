#include "emit.h"

#include <unistd.h>

#include <cstdio>

#include "base/atomic_file.h"
#include "base/error.h"
#include "ir/print.h"
#include "progress.h"

namespace gk::driver {
namespace {

saved::Encoding encoding_of(Form form) {
  return form == Form::json ? saved::Encoding::json : saved::Encoding::msgpack;
}

std::string render(const api::Program& program, Form form) {
  const Progress progress("Writing the program");
  switch (form) {
    case Form::text: return ir::to_string(program.module());
    case Form::json:
    case Form::binary: return program.save_bytes(encoding_of(form));
    default: fail(ErrorKind::unsupported, "only --text, --json and --binary can be written");
  }
}

}  // namespace

void emit(const api::Program& program, const Options& options) {
  if (!options.form) return;
  const Form form = *options.form;
  if (options.output_file.empty()) {
    if ((form == Form::binary || form == Form::netron) && isatty(STDOUT_FILENO) != 0)
      fail(ErrorKind::invalid_input, "this form is not text: name a file with -o");
    const std::string bytes = render(program, form);
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  } else if (form == Form::binary || form == Form::json) {
    const Progress progress("Saving the program");
    program.save(options.output_file, encoding_of(form));
  } else {
    write_file(options.output_file, render(program, form));
  }
}

}  // namespace gk::driver
