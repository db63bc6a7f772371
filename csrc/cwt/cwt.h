// The filter-bank kernels. Signals are (signals, time); outputs and their gradients are contiguous.
#pragma once

#include "cwt/bank.h"

namespace pipeops {

// out: (signals, filters, ceil(time / hop), 2) for complex results, or (..., 1) for the real part.
template <class T>
void filter_bank(const Bank<T>& bank, View<const T, 2> x, int64_t hop, View<T, 4> out, int threads);

template <class T>
void filter_bank_backward(const Bank<T>& bank, View<const T, 4> grad_out, int64_t hop,
                          View<T, 2> grad_x, int threads);

// out: (signals, filters, width).
template <class T>
void scalogram(const Bank<T>& bank, View<const T, 2> x, View<T, 3> out, int threads);

template <class T>
void scalogram_backward(const Bank<T>& bank, View<const T, 2> x, View<const T, 3> grad_out,
                        View<T, 2> grad_x, int threads);

}  // namespace pipeops
