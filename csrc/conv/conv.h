// Mamba's causal depthwise convolution, with its SiLU.
#pragma once

#include "common/view.h"

namespace pipeops {

// Steps in a task. ops/fused/conv.py has the same number.
constexpr int64_t kConvolutionTile = 128;

// Channels are dense in every tensor.
template <class T>
struct Convolution {
  View<const T, 3> x;        // (batch, time, channels)
  View<const T, 3> past;     // (batch, taps - 1, channels): what came before x
  View<const T, 2> weights;  // (taps + 1, channels); the last row is the bias

  int64_t length() const { return x.shape[1]; }
  int64_t channels() const { return x.shape[2]; }
  int64_t taps() const { return weights.shape[0] - 1; }
  // Steps of the past and x, end to end.
  const T* input(int64_t row, int64_t step) const {
    return step < taps() - 1 ? past.at(row, step) : x.at(row, step - taps() + 1);
  }
};

template <class T>
void causal_conv(const Convolution<T>& conv, View<T, 3> out, int threads);

// grad_inputs: for the past and x, end to end. grad_weights: (batch, tiles of grad_inputs, taps +
// 1, channels), which the caller adds up.
template <class T>
void causal_conv_backward(const Convolution<T>& conv, View<const T, 3> grad_out,
                          View<T, 3> grad_inputs, View<T, 4> grad_weights, int threads);

}  // namespace pipeops
