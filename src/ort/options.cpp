#include "ort/options.h"

#include <map>

#include "base/error.h"
#include "targets/gpu/target.h"

namespace gk::ort {
namespace {

using Entries = std::map<std::string, std::string>;

/// ONNX Runtime files a provider's options among the session's, under the provider's name in lower case.
Entries own_entries(const Host& host, const OrtSessionOptions* session) {
  constexpr std::string_view prefix = "ep.graphkilnexecutionprovider.";
  const Owned<OrtKeyValuePairs> all(host.ask(host.GetSessionOptionsConfigEntries, session),
                                    host.ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  std::size_t count = 0;
  host.GetKeyValuePairs(all.get(), &keys, &values, &count);
  Entries entries;
  for (std::size_t i = 0; i < count; ++i) {
    if (std::string_view(keys[i]).starts_with(prefix)) entries[keys[i] + prefix.size()] = values[i];
  }
  return entries;
}

std::string take(Entries& entries, const std::string& key, const std::string& fallback) {
  const auto entry = entries.extract(key);
  return entry ? entry.mapped() : fallback;
}

bool take_flag(Entries& entries, const std::string& key, bool fallback) {
  const std::string value = take(entries, key, fallback ? "1" : "0");
  if (value != "0" && value != "1")
    fail(ErrorKind::invalid_input, "the option {} must be 0 or 1, but is {}", key, quote(value));
  return value == "1";
}

std::optional<DType> half_type(const std::string& precision) {
  if (precision == "fp16") return DType::f16;
  if (precision == "bf16") return DType::bf16;
  if (precision != "fp32")
    fail(ErrorKind::invalid_input, "there is no precision {}: choose fp32, fp16 or bf16", quote(precision));
  return std::nullopt;
}

}  // namespace

Options read_options(const Host& host, const OrtSessionOptions* session) {
  Entries entries = own_entries(host, session);
  Options options;
  options.half = half_type(take(entries, "precision", "fp32"));
  options.compile.fast_math = take_flag(entries, "fast_math", true);
  options.compile.exhaustive_tune = take_flag(entries, "exhaustive_tune", false);
  const std::string cache = take(entries, "cache_dir", "");
  const std::string target = take(entries, "target", "cpu");
  if (!entries.empty()) {
    fail(ErrorKind::invalid_input,
         "there is no option {}: the options are target, precision, cache_dir, fast_math and exhaustive_tune",
         quote(entries.begin()->first));
  }
  options.target = api::get_target(target);
  if (options.target.name == "gpu" && !cache.empty())
    options.target.backend = gpu::with_cache_folder(options.target.backend, cache);
  return options;
}

}  // namespace gk::ort
