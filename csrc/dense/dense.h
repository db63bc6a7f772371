// The dense parts of a network in float32: matrix products, convolutions, gates and transposes.
#pragma once

#include "common/view.h"

namespace pipeops {

// Computes out = left @ right + bias. The factors may have any strides, and the bias is optional.
// `out` is (parts, rows, columns), with a stride of 1 along its last axis. With several parts, each
// gets the sum over one share of the inner axis, so that threads can share a small result.
void matrix_product(View<const float, 2> left, View<const float, 2> right,
                    View<const float, 1> bias, View<float, 3> out, int threads);

// Images are (batch, channels, height, width), with a stride of 1 along the channels.
template <class T>
struct ImageConvolution {
  View<const T, 4> x;
  // (output channels, input channels, height, width), with the channels last and no gaps. A
  // depthwise convolution has one input channel here.
  View<const T, 4> weight;
  int64_t row_stride, column_stride, row_padding, column_padding;
};

// The pixels in a row of `x` must follow each other without gaps. The bias is optional.
void full_convolution(const ImageConvolution<float>& convolution, View<const float, 1> bias,
                      View<float, 4> out, int threads);

void depthwise_convolution(const ImageConvolution<float>& convolution, View<const float, 1> bias,
                           View<float, 4> out, int threads);

// `partial_sums` is (parts, taps + 1, channels). Each part gets the gradient of the taps' weights
// and of the bias over one share of the pixels.
void depthwise_convolution_backward(const ImageConvolution<float>& convolution,
                                    View<const float, 4> grad, View<float, 4> grad_x,
                                    View<float, 3> partial_sums, int threads);

// An image with a factor for each row and for each column. All have a stride of 1 along the
// channels.
template <class T>
struct GatedImage {
  View<const T, 4> pixels;   // (batch, height, width, channels)
  View<const T, 3> rows;     // (batch, height, channels)
  View<const T, 3> columns;  // (batch, width, channels)
};

void apply_gates(const GatedImage<float>& gated, View<float, 4> out, int threads);

void apply_gates_backward(const GatedImage<float>& gated, View<const float, 4> grad,
                          View<float, 4> grad_pixels, View<float, 3> grad_rows,
                          View<float, 3> grad_columns, int threads);

// Copies between tensors of one shape. `from` has a stride of 1 along axis 2, and `to` along
// axis 1.
void transposing_copy(View<const float, 3> from, View<float, 3> to, int threads);

}  // namespace pipeops
