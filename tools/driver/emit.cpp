#include "emit.h"

#include <unistd.h>

#include <cstdio>

#include "api/listing/drawing.h"
#include "api/listing/source.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "progress.h"

namespace gk::driver {
namespace {

saved::Encoding encoding_of(Form form) {
  return form == Form::json ? saved::Encoding::json : saved::Encoding::msgpack;
}

std::string render(const api::Program& program, Form form, bool brief) {
  const Progress progress("Writing the program");
  const ir::Module& module = program.module();
  switch (form) {
    case Form::text: return api::to_string(*api::raise(module));
    case Form::graphviz: return api::to_graphviz(module, brief);
    case Form::cpp: return api::to_cpp(module);
    case Form::python: return api::to_python(module);
    case Form::netron: return api::to_netron(module);
    case Form::json:
    case Form::binary: break;
  }
  return program.save_bytes(encoding_of(form));
}

}  // namespace

void emit(const api::Program& program, const Options& options) {
  if (!options.form) return;
  const Form form = *options.form;
  if (options.output_file.empty()) {
    if ((form == Form::binary || form == Form::netron) && isatty(STDOUT_FILENO) != 0)
      fail(ErrorKind::invalid_input, "this form is not text: name a file with -o");
    const std::string bytes = render(program, form, options.brief);
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  } else if (form == Form::binary || form == Form::json) {
    const Progress progress("Saving the program");
    program.save(options.output_file, encoding_of(form));
  } else {
    write_file(options.output_file, render(program, form, options.brief));
  }
}

}  // namespace gk::driver
