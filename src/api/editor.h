// Keeps a program and its listing in step.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>

namespace gk::api {

class Listing;
class Program;

/// The mutex of a program. Edits go to a listing, and whoever then takes the lock finds them in the program.
class Editor {
 public:
  using Visit = std::function<void(const std::shared_ptr<Listing>&)>;

  explicit Editor(Program& program) : program_(program) {}

  void lock_shared();
  void unlock_shared() { mutex_.unlock_shared(); }
  /// For a change to the graph. Unless that throws, the listing is outdated and the next use raises a new
  /// one.
  void lock();
  void unlock();

  /// For a change that keeps the graph's meaning, and so its listing.
  void prepare(const std::function<void()>& work);
  void read(const Visit& visit);
  void edit(const Visit& visit);
  /// Gives `text` of the listing; or once it is compiled, of the graph that runs.
  std::string show(std::string (*text)(const Listing&));

 private:
  void take_edits();
  const std::shared_ptr<Listing>& listing();

  Program& program_;
  std::shared_mutex mutex_;
  std::mutex raising_;  ///< Readers share `mutex_`, and the first of them raises the listing.
  std::shared_ptr<Listing> listing_;
  bool has_edits_ = false;
  int exceptions_at_lock_ = 0;
};

}  // namespace gk::api
