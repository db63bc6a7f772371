// What lies on either side of the FFT in ops/vmd/cosine.py's transforms, on the CPU.
// Every tensor but x is dense. Rows are transforms.
#pragma once

#include "common/view.h"

namespace pipeops {

// Even samples, then odd ones backwards, over their peak and less their mean. A signal that is not
// finite becomes zeros, with a peak and mean of NaN.
template <class T>
void cosine_fold(View<const T, 2> x, View<T, 2> folded, View<T, 2> peaks, View<T, 2> means,
                 int threads);

// half: the folded signals' real FFT, without its scale.
template <class T>
void cosine_turn(View<const T, 3> half, View<const T, 2> means, View<T, 2> spectra, int threads);

// The inverse of cosine_turn, for the rows of (signals, modes) from `first` on. `order`, if given,
// says which of a signal's spectra each row takes. What is not finite becomes zero.
template <class T>
void cosine_unturn(View<const T, 3> spectra, View<const int64_t, 2> order, int64_t first,
                   View<T, 3> half, int threads);

// The inverse of cosine_fold, into the same rows of `out`.
template <class T>
void cosine_unfold(View<const T, 2> folded, View<const T, 2> peaks, int64_t first, View<T, 3> out,
                   int threads);

}  // namespace pipeops
