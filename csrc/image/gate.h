// Coordinate attention's last step: pixels times a gate for their row and one for their column.
#pragma once

#include "common/view.h"

namespace pipeops {

// Channels are dense in every tensor.
template <class T>
struct Gating {
  View<const T, 4> pixels;   // (batch, height, width, channels)
  View<const T, 3> rows;     // (batch, height, channels)
  View<const T, 3> columns;  // (batch, width, channels)
  View<const T, 1> shift;    // if given, it is added, and a ReLU follows
};

template <class T>
void gate_pixels(const Gating<T>& gating, View<T, 4> out, int threads);

// grad_shift: (batch, height, channels), which the caller adds up.
template <class T>
void gate_pixels_backward(const Gating<T>& gating, View<const T, 4> grad_out,
                          View<T, 4> grad_pixels, View<T, 3> grad_rows, View<T, 3> grad_columns,
                          View<T, 3> grad_shift, int threads);

}  // namespace pipeops
