// Signal processing. A signal is [..., samples, 1] if real and [..., samples, 2] if complex.
#pragma once

#include <vector>

#include "ops/builder.h"

namespace gk::ops {

/// The discrete Fourier transform of the signal cut or padded to `length`. With `one_sided`, the spectrum
/// (the result, or the operand of an inverse) lacks the half that mirrors the other, and the signal is real.
Value dft(Builder& b, Value x, Expr length, bool inverse, bool one_sided);

/// [batch, frames, bins, 2] from x[batch, samples, parts]. `window` is a vector, or null for all ones.
Value stft(Builder& b, Value x, Expr step, Expr length, Value window, bool one_sided);

/// The fp64 vector whose element n is the sum of coefficients[k] * cos(2 pi k n / period).
Value cosine_window(Builder& b, Expr size, Expr period, const std::vector<double>& coefficients);

/// ONNX's triangular filters, as fp64 [dft_length / 2 + 1, bands]. The rate and edges are scalars, in hertz.
Value mel_weights(Builder& b, Expr bands, Expr dft_length, Value sample_rate, Value lower_edge,
                  Value upper_edge);

}  // namespace gk::ops
