#include "api/editor.h"

#include <exception>
#include <mutex>

#include "api/listing/listing.h"
#include "api/program.h"

namespace gk::api {

void Editor::take_edits() {
  if (!has_edits_) return;
  program_ = program_.with_graph(lower(*listing_));
  has_edits_ = false;
}

const std::shared_ptr<Listing>& Editor::listing() {
  const std::scoped_lock held(raising_);
  if (!listing_) listing_ = raise(program_.module());
  return listing_;
}

void Editor::lock_shared() {
  for (mutex_.lock_shared(); has_edits_; mutex_.lock_shared()) {
    mutex_.unlock_shared();
    prepare([] {});
  }
}

void Editor::lock() {
  std::unique_lock held(mutex_);
  take_edits();
  exceptions_at_lock_ = std::uncaught_exceptions();
  held.release();
}

void Editor::unlock() {
  if (std::uncaught_exceptions() == exceptions_at_lock_) listing_.reset();
  mutex_.unlock();
}

void Editor::prepare(const std::function<void()>& work) {
  const std::scoped_lock held(mutex_);
  take_edits();
  work();
}

void Editor::read(const Visit& visit) {
  const std::shared_lock held(mutex_);
  visit(listing());
}

void Editor::edit(const Visit& visit) {
  const std::scoped_lock held(mutex_);
  visit(listing());
  has_edits_ = true;
}

std::string Editor::show(std::string (*text)(const Listing&)) {
  const std::shared_lock held(mutex_);
  std::unique_lock raising(raising_);
  const bool is_current = listing_ && (has_edits_ || !program_.is_compiled());
  raising.unlock();
  return is_current ? text(*listing_) : text(*raise(program_.module()));
}

}  // namespace gk::api
