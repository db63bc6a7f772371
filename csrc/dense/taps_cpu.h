// Which pixels of an image a convolution's taps fall on.
#pragma once

#include <algorithm>
#include <array>

#include "dense/dense.h"

namespace pipeops {

// A convolution's geometry along the height or the width. The padding is less than `taps`, so
// every output has a tap inside the image.
struct Axis {
  int64_t inputs, outputs, taps, stride, padding;

  int64_t input_of(int64_t output, int64_t tap) const { return output * stride - padding + tap; }

  Range taps_inside(int64_t output) const {
    const int64_t start = input_of(output, 0);
    return {std::max<int64_t>(-start, 0), std::min(inputs - start, taps)};
  }

  // Returns the outputs that have a tap on this input. There are none between wide strides.
  Range outputs_reading(int64_t input) const {
    const int64_t padded = input + padding;
    return {ceil_div(std::max<int64_t>(padded - taps + 1, 0), stride),
            std::min(padded / stride + 1, outputs)};
  }
};

// Returns the axes that run down and across the image, given the shape of the output.
inline std::array<Axis, 2> axes_of(const ImageConvolution<float>& convolution,
                                   const int64_t (&shape)[4]) {
  const auto& [x, weight, row_stride, column_stride, row_padding, column_padding] = convolution;
  return {Axis{x.shape[2], shape[2], weight.shape[2], row_stride, row_padding},
          Axis{x.shape[3], shape[3], weight.shape[3], column_stride, column_padding}};
}

}  // namespace pipeops
