#include "targets/gpu/kernel_set.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"

namespace gk::gpu {
namespace {

std::string binary_key(const std::string& bytes) { return content_hash(bytes) + ".binary"; }

std::string bounds_of(const Source& source) {
  return source.min_blocks > 0 ? format("{}, {}", source.max_threads, source.min_blocks)
                               : format("{}", source.max_threads);
}

}  // namespace

KernelSet::KernelSet(Platform& platform, Cache cache, bool fast_math)
    : platform_(platform), cache_(std::move(cache)), fast_math_(fast_math) {
  std::string environment = platform.architecture().name + unit_of({});
  for (const Header& header : embedded_headers()) environment.append(header.name).append(header.text);
  environment_ = content_hash(environment);
}

FunctionId KernelSet::add(Source source) {
  const std::scoped_lock lock(mutex_);
  return add_entry(std::move(source), false);
}

FunctionId KernelSet::add_entry(Source source, bool wide) {
  std::string key = content_hash(
      format("{} {} {} {}\n{}", environment_, wide, bounds_of(source), join(source.includes), source.text));
  const auto [position, is_new] = ids_.try_emplace(key, static_cast<FunctionId>(entries_.size()));
  if (is_new) {
    std::string name = format("{}_{}", source.name.substr(0, 64), key.substr(0, 12));
    entries_.push_back({std::move(source), wide, std::move(key), std::move(name)});
  }
  return position->second;
}

std::string KernelSet::unit_of(const std::vector<const Entry*>& entries) const {
  std::string unit = format("namespace gk::gpu::device {{\nconstexpr bool kFastMath = {};\n}}\n", fast_math_);
  unit += "#include \"targets/gpu/device/functions.cuh\"\n";
  for (const Entry* entry : entries) {
    for (const std::string& include : entry->source.includes) unit += format("#include \"{}\"\n", include);
    unit += format(
        "\nnamespace gk::gpu::device::in_{0} {{\nusing Index = i{1};\nusing UIndex = u{1};\n{2}\n"
        "GK_ENTRY({0}, {3}) {{ run(params); }}\n}}\n",
        entry->name, entry->wide ? 64 : 32, entry->source.text, bounds_of(entry->source));
  }
  return unit;
}

void KernelSet::restore(const runtime::KernelArchive& saved) {
  if (saved.architecture != platform_.architecture().name) return;
  for (const runtime::KernelArchive::Binary& stored : saved.binaries) {
    const auto binary = std::make_shared<Binary>(Binary{stored.bytes});
    try {
      if (saved.is_tried_on_device) binary->module = platform_.driver().load(binary->bytes);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::out_of_memory) throw;
      continue;  // The driver may be older than the compiler was.
    }
    for (const auto& [key, name] : stored.entries) saved_[key] = {binary, name};
  }
}

bool KernelSet::find_saved(Entry& entry) {
  const auto found = saved_.find(entry.key);
  if (found != saved_.end()) std::tie(entry.binary, entry.name) = found->second;
  return found != saved_.end();
}

void KernelSet::save(runtime::KernelArchive& archive) {
  const std::scoped_lock lock(mutex_);
  archive.architecture = platform_.architecture().name;
  std::unordered_map<const Binary*, std::size_t> positions;
  for (const Entry& entry : entries_) {
    if (!entry.binary) continue;
    const auto [position, is_new] = positions.try_emplace(entry.binary.get(), archive.binaries.size());
    if (is_new) archive.binaries.push_back({entry.binary->bytes});
    archive.binaries[position->second].entries[entry.key] = entry.name;
  }
}

/// A source's entry in the cache holds the key of a binary, which its whole batch shares, and an entry point.
std::string KernelSet::cache_key(const Entry& entry) const {
  return content_hash(compiler_ + entry.key) + ".kernel";
}

bool KernelSet::find_cached(Entry& entry) {
  if (compiler_.empty()) compiler_ = content_hash(platform_.compiler().identity());
  const auto reference = cache_.find(cache_key(entry));
  if (!reference) return false;
  const std::size_t space = reference->find(' ');
  std::shared_ptr<Binary>& binary = cached_binaries_[reference->substr(0, space)];
  if (!binary) {
    auto bytes = cache_.find(reference->substr(0, space));
    if (!bytes) return false;
    binary = std::make_shared<Binary>(Binary{std::move(*bytes)});
  }
  entry.binary = binary;
  entry.name = reference->substr(space + 1);
  return true;
}

/// Starting the compiler costs as much as a few small kernels, so those with the same includes go together.
std::vector<KernelSet::Batch> KernelSet::make_batches(const Batch& entries) const {
  constexpr int kLeastCost = 12;
  constexpr int kMostCost = 200;
  int total = 0;
  std::map<std::vector<std::string>, Batch> families;
  for (Entry* entry : entries) {
    total += entry->source.cost;
    families[entry->source.includes].push_back(entry);
  }
  const int limit = platform_.compiler().is_parallel()
                        ? std::clamp(total / (2 * core_count()), kLeastCost, kMostCost)
                        : 4 * kMostCost;
  std::vector<std::pair<int, Batch>> batches;
  for (const auto& [includes, family] : families) {
    batches.emplace_back();
    for (Entry* entry : family) {
      if (batches.back().first > 0 && batches.back().first + entry->source.cost > limit)
        batches.emplace_back();
      batches.back().first += entry->source.cost;
      batches.back().second.push_back(entry);
    }
  }
  std::stable_sort(batches.begin(), batches.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::vector<Batch> longest_first;
  for (auto& [cost, batch] : batches) longest_first.push_back(std::move(batch));
  return longest_first;
}

std::optional<std::string> KernelSet::compile_batch(const Batch& batch) const {
  const auto binary =
      std::make_shared<Binary>(Binary{platform_.compiler().compile(unit_of({batch.begin(), batch.end()}))});
  const std::string key = binary_key(binary->bytes);
  auto failure = cache_.store(key, binary->bytes);
  for (Entry* entry : batch) {
    entry->binary = binary;
    if (!failure) failure = cache_.store(cache_key(*entry), format("{} {}", key, entry->name));
  }
  return failure;
}

void KernelSet::compile(runtime::CompileReport& report, const runtime::KernelArchive* saved) {
  const std::scoped_lock lock(mutex_);
  if (saved != nullptr) {
    restore(*saved);
    const std::string& here = platform_.architecture().name;
    const auto unfit =
        std::ranges::count_if(entries_, [&](const Entry& entry) { return !saved_.contains(entry.key); });
    if (unfit > 0) {
      report.notes.push_back(
          format("{}{}, so {} of its {} kernels were recompiled for {}. Save it again to load it faster.",
                 runtime::kRecompileNote,
                 saved->architecture != here ? quote(saved->architecture)
                                             : "another GPU, driver, release or set of options",
                 unfit, entries_.size(), here));
    }
  }
  compile_missing(report);
}

void KernelSet::compile_missing(runtime::CompileReport& report) {
  Batch missing;
  for (Entry& entry : entries_) {
    if (entry.binary) continue;
    if (find_saved(entry) || find_cached(entry)) {
      ++report.kernels_cached;
    } else {
      missing.push_back(&entry);
    }
  }
  if (missing.empty()) return;
  const std::uint64_t size_limit = cache_size_limit();
  const std::vector<Batch> batches = make_batches(missing);
  std::vector<std::optional<std::string>> failures(batches.size());
  parallel_for(batches.size(), [&](std::size_t i) { failures[i] = compile_batch(batches[i]); });
  report.kernels_compiled += missing.size();
  cache_.trim(size_limit);
  const auto failure =
      std::find_if(failures.begin(), failures.end(), [](const auto& cause) { return cause.has_value(); });
  if (failure != failures.end()) {
    report.notes.push_back(
        format("Kernels cannot be kept in {} ({}), so the next compile will be as slow. Set GRAPHKILN_CACHE "
               "to a writable folder.",
               quote(cache_.folder()), **failure));
  }
}

void KernelSet::dump(const std::string& folder) const {
  const auto write = [&](const std::string& name, std::string_view bytes) {
    if (const auto cause = write_atomically(folder, name, bytes)) {
      fail(ErrorKind::io, "Cannot write kernels to {}: {}.", quote(folder), *cause);
    }
  };
  std::unordered_map<const Binary*, std::string> files;
  for (const Entry& entry : entries_) {
    const auto [file, is_new] =
        files.try_emplace(entry.binary.get(), format("{}.{}", entry.name, platform_.compiler().extension()));
    if (is_new) write(file->second, entry.binary->bytes);
    write(format("{}.{}", entry.name, platform_.compiler().source_extension()),
          format("// Compiled into {}.\n{}", file->second, unit_of({&entry})));
  }
}

Function KernelSet::function(FunctionId id, bool wide) {
  const std::scoped_lock lock(mutex_);
  if (wide) {
    if (entries_[id].wide_twin < 0) entries_[id].wide_twin = add_entry(entries_[id].source, true);
    id = entries_[id].wide_twin;
  }
  Entry& entry = entries_[id];
  if (entry.function != nullptr) return entry.function;
  if (!entry.binary) {
    runtime::CompileReport unread;
    compile_missing(unread);
  }
  if (!entry.binary->module) entry.binary->module = platform_.driver().load(entry.binary->bytes);
  entry.function = entry.binary->module->find(entry.name);
  return entry.function;
}

}  // namespace gk::gpu
