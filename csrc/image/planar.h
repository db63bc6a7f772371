// A pointwise or depthwise convolution with its fixed batch norm and activation, for inference.
#pragma once

#include "common/view.h"

namespace pipeops {

// ops/fused/planar.py has the same numbers.
enum Activation { kIdentity, kRelu, kHardswish };

// Channels are dense in the images.
template <class T>
struct Planar {
  View<const T, 4> pixels;                        // (batch, height, width, channels)
  View<const T, 4> weight;                        // as torch holds it
  View<const T, 1> bias;                          // if given
  View<const T, 1> mean, variance, gain, offset;  // the norm's, if given
  double epsilon;
  int64_t stride, activation;
};

// Both images are dense.
template <class T>
void pointwise_conv(const Planar<T>& planar, View<T, 4> out, int threads);

// The kernel's sides are odd, and it is padded by half of each.
template <class T>
void depthwise_conv(const Planar<T>& planar, View<T, 4> out, int threads);

}  // namespace pipeops
