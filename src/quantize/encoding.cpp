#include "quantize/encoding.h"

#include <algorithm>
#include <cmath>

namespace gk::quantize {
namespace {

using Vector = std::vector<double>;

/// An item that reaches this many times as far as most is left out.
constexpr double kFreakRatio = 4;
/// Spare range costs a float nothing.
constexpr double kFp8Headroom = 2;

double quantile(Vector values, double share) {
  const auto position = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, position);
  return *position;
}

std::vector<const Extremes*> typical_items(const std::vector<Extremes>& items) {
  Vector peaks;
  for (const Extremes& item : items)
    peaks.push_back(std::max(-std::ranges::min(item.low), std::ranges::max(item.high)));
  const double usual = quantile(peaks, 0.7);
  std::vector<const Extremes*> typical;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (usual == 0 || peaks[i] <= kFreakRatio * usual) typical.push_back(&items[i]);
  }
  return typical;
}

/// What all items show of each channel. The ranges include 0.
struct Channels {
  explicit Channels(const std::vector<const Extremes*>& items)
      : low(items[0]->low.size()), high(low.size()), mean(low.size()) {
    for (const Extremes* item : items) rows += item->rows;
    for (const Extremes* item : items) {
      for (std::size_t c = 0; c < low.size(); ++c) {
        low[c] = std::min<double>(low[c], item->low[c]);
        high[c] = std::max<double>(high[c], item->high[c]);
        mean[c] += item->sum[c] / rows;
      }
    }
  }

  Vector low;
  Vector high;
  Vector mean;
  double rows = 0;
};

/// How far from its centre each channel is given room, before clipping. A channel that reaches far gives most
/// of that (as a power) to its weights, so that neither its neighbours nor theirs lose many bits.
Vector smoothed(Vector reach, const Vector& weight, double rows) {
  constexpr double kPower = 0.8;
  // A channel that was quiet may wake on other data, so the others vouch for it: the more, the fewer rows.
  const double doubt = std::clamp(60 / std::sqrt(rows), 0.1, 1.0);
  const double least = std::max(doubt * quantile(reach, 0.9), 1e-5 * std::ranges::max(reach));
  Vector room(reach.size());
  double excess = 0;
  for (std::size_t c = 0; c < reach.size(); ++c) {
    reach[c] = std::max(reach[c], least);
    room[c] =
        std::pow(reach[c], kPower) / (weight.empty() ? 1 : std::pow(std::max(weight[c], 1e-3), 1 - kPower));
    excess = std::max(excess, reach[c] / room[c]);
  }
  for (double& value : room) value *= excess;
  return room;
}

/// The share of the room to keep that balances the squared errors of rounding all values and of clipping the
/// largest.
double best_share(const std::vector<const Extremes*>& items, const Vector& center, const Vector& room,
                  double levels, double rows) {
  constexpr int kTries = 32;
  // A peak has neighbours that are nearly as high, and other data has higher peaks.
  constexpr double kPeakWeight = 16;
  Vector peaks;
  for (const Extremes* item : items) {
    for (std::size_t c = 0; c < room.size(); ++c) {
      const double peak = std::max(item->high[c] - center[c], center[c] - item->low[c]) / room[c];
      if (peak > 0.5) peaks.push_back(peak);
    }
  }
  const auto loss = [&](double share) {
    double sum = rows * static_cast<double>(room.size()) * std::pow(share / levels, 2) / 12;
    for (const double peak : peaks) sum += kPeakWeight * std::pow(std::max(peak - share, 0.0), 2);
    return sum;
  };
  Vector shares;
  for (int i = 0; i <= kTries; ++i) shares.push_back(1 - 0.5 * i / kTries);
  return std::ranges::min(shares, {}, loss);
}

}  // namespace

std::optional<Encoding> choose_encoding(const Statistics& statistics, Precision precision, Usage usage) {
  if (statistics.items.empty()) return std::nullopt;
  const std::vector<const Extremes*> items = typical_items(statistics.items);
  const Channels channels(items);
  const std::size_t count = channels.low.size();
  const bool is_signed = std::ranges::min(channels.low) < 0;
  const bool centered = precision == Precision::int8 && is_signed && !usage.padded && !usage.residual;

  Vector center(count);
  Vector reach(count);
  for (std::size_t c = 0; c < count; ++c) {
    center[c] = centered ? (channels.low[c] + channels.high[c]) / 2 : 0;
    reach[c] = std::max(channels.high[c] - center[c], center[c] - channels.low[c]);
  }
  if (std::ranges::max(reach) < 1e-20) return std::nullopt;
  const Vector room = usage.one_step
                          ? Vector(count, std::ranges::max(reach))
                          : smoothed(reach, usage.residual ? Vector() : statistics.weight, channels.rows);

  Encoding encoding{.type = is_signed && !centered ? DType::i8 : DType::u8, .mean = channels.mean};
  const double levels = max_value(is_signed ? DType::i8 : DType::u8);
  double unit = kFp8Headroom / max_value(DType::f8e4m3fn);
  if (precision == Precision::fp8) {
    encoding.type = DType::f8e4m3fn;
  } else {
    const double spare = 1.1 + 2 / std::sqrt(channels.rows);
    unit = spare * best_share(items, center, room, levels, channels.rows) / levels;
  }
  for (std::size_t c = 0; c < count; ++c) {
    encoding.step.push_back(room[c] * unit);
    if (centered)
      encoding.zero.push_back(std::clamp(128 - std::round(center[c] / encoding.step[c]), 0.0, 255.0));
  }
  return encoding;
}

}  // namespace gk::quantize
