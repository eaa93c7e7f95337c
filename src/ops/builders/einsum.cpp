#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/linear.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

/// A character for each axis. The axes of an ellipsis get codes below the letters, counted from its end.
using Labels = std::string;

struct Term {
  Value value = nullptr;
  Labels labels;

  Expr size(char label) const { return value->dim(static_cast<std::int64_t>(labels.find(label))); }
  Dims sizes(const Labels& wanted) const {
    Dims dims;
    for (const char label : wanted) dims.push_back(size(label));
    return dims;
  }
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// Those of `labels` that are (or are not) in `others`.
Labels filter(Labels labels, const Labels& others, bool inside) {
  std::erase_if(labels, [&](char label) { return has(others, label) != inside; });
  return labels;
}

Labels ellipsis_labels(std::int64_t rank) {
  Labels labels;
  for (std::int64_t code = rank; code > 0; --code) labels += static_cast<char>(code);
  return labels;
}

class Equation {
 public:
  Equation(std::string_view text, const Values& operands) : text_(text) {
    std::string rest(text);
    std::erase(rest, ' ');
    const std::size_t arrow = rest.find("->");
    const std::string left = rest.substr(0, arrow) + ",";
    if (std::count(left.begin(), left.end(), ',') != std::ssize(operands))
      refuse("it needs a term for each input");
    std::size_t start = 0;
    for (Value operand : operands) {
      const std::size_t comma = left.find(',', start);
      add_term(left.substr(start, comma - start), operand);
      start = comma + 1;
    }
    output_ = arrow == std::string::npos ? implicit_output() : expand(rest.substr(arrow + 2), ellipsis_rank_);
    for (const char label : output_) {
      if (!has(all_, label) || output_.find(label) != output_.rfind(label)) {
        refuse("each letter of the result must appear once there, and in an input");
      }
    }
  }

  const std::vector<Term>& terms() const { return terms_; }
  const Labels& output() const { return output_; }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    fail(ErrorKind::invalid_model, "the equation {} is wrong: {}", quote(text_), reason);
  }

  Labels expand(Labels term, std::int64_t ellipsis_rank) const {
    const std::size_t dots = term.find("...");
    if (dots != Labels::npos) term.erase(dots, 3);
    if (!std::all_of(term.begin(), term.end(),
                     [](unsigned char c) { return c < 128 && std::isalpha(c) != 0; })) {
      refuse("a term may hold only letters and one ellipsis");
    }
    return dots == Labels::npos ? term : term.insert(dots, ellipsis_labels(ellipsis_rank));
  }

  void add_term(const std::string& term, Value operand) {
    const std::int64_t spare =
        std::clamp<std::int64_t>(operand->rank() - std::ssize(expand(term, 0)), 0, 'A' - 1);
    terms_.push_back({operand, expand(term, spare)});
    if (std::ssize(terms_.back().labels) != operand->rank()) {
      refuse(format("the term {} does not fit an input of shape {}", quote(term), operand->dims()));
    }
    ellipsis_rank_ = std::max(ellipsis_rank_, spare);
    all_ += terms_.back().labels;
  }

  /// The ellipsis, then the letters that appear once, sorted.
  Labels implicit_output() const {
    Labels once = filter(all_, ellipsis_labels(ellipsis_rank_), false);
    std::erase_if(once, [&](char label) { return all_.find(label) != all_.rfind(label); });
    std::sort(once.begin(), once.end());
    return ellipsis_labels(ellipsis_rank_) + once;
  }

  std::string_view text_;
  std::vector<Term> terms_;
  Labels all_;
  Labels output_;
  std::int64_t ellipsis_rank_ = 0;
};

Value arranged(Builder& b, const Term& term, const Labels& order) {
  Ints permutation;
  for (const char label : order) permutation.push_back(static_cast<std::int64_t>(term.labels.find(label)));
  return b.transpose(term.value, permutation);
}

/// Takes the diagonal of the axes that share a label.
Term without_repeats(Builder& b, Term term) {
  for (std::int64_t first = 0; first < std::ssize(term.labels); ++first) {
    const char label = term.labels[first];
    for (auto second = term.labels.rfind(label); second != first; second = term.labels.rfind(label)) {
      const Expr size = term.value->dim(first);
      Value paired = move_axis(b, term.value, static_cast<std::int64_t>(second), first + 1);
      b.require_equal(size, paired->dim(first + 1), "the sizes of two axes with one label");
      Dims dims = paired->dims();
      dims.erase(dims.begin() + first);
      dims[first] = size * size;
      term.value = b.gather(b.reshape(paired, dims), b.mul(b.iota(size), b.size_value(size + 1)), first);
      term.labels.erase(second, 1);
    }
  }
  return term;
}

Term summed_to(Builder& b, const Term& term, const Labels& needed) {
  Ints axes;
  for (std::int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (!has(needed, term.labels[axis])) axes.push_back(axis);
  }
  if (axes.empty()) return term;
  return {squeeze(b, b.reduce(Fn::add, term.value, axes), axes), filter(term.labels, needed, true)};
}

/// The product of two terms, summed over their labels that are not `needed`.
Term contract(Builder& b, Term left, Term right, const Labels& needed) {
  left = summed_to(b, left, needed + right.labels);
  right = summed_to(b, right, needed + left.labels);
  const Labels shared = filter(left.labels, right.labels, true);
  const Labels batch = filter(shared, needed, true);
  const Labels inner = filter(shared, needed, false);
  const Labels rows = filter(left.labels, shared, false);
  const Labels columns = filter(right.labels, shared, false);

  const Dims inner_dims = b.broadcast_dims(left.sizes(inner), right.sizes(inner));
  const auto as_matrices = [&](const Term& term, const Labels& order, const Dims& height, const Dims& width) {
    Value spread = b.broadcast(arranged(b, term, order), joined(joined(term.sizes(batch), height), width));
    return b.reshape(spread, joined(term.sizes(batch), {product(height), product(width)}));
  };
  Value first = as_matrices(left, batch + rows + inner, left.sizes(rows), inner_dims);
  Value second = as_matrices(right, batch + inner + columns, inner_dims, right.sizes(columns));
  Value result = inner.empty() ? b.mul(first, second) : b.matmul(first, second);
  const Dims batch_dims = dim_range(result->dims(), 0, std::ssize(batch));
  return {b.reshape(result, joined(joined(batch_dims, left.sizes(rows)), right.sizes(columns))),
          batch + rows + columns};
}

}  // namespace

Value einsum(Builder& b, std::string_view equation, const Values& operands) {
  const Equation parsed(equation, operands);
  const std::vector<Term>& terms = parsed.terms();
  Term result = without_repeats(b, terms[0]);
  for (std::size_t next = 1; next < terms.size(); ++next) {
    Labels needed = parsed.output();
    for (std::size_t later = next + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(b, result, without_repeats(b, terms[next]), needed);
  }
  return arranged(b, summed_to(b, result, parsed.output()), parsed.output());
}

}  // namespace gk::ops
