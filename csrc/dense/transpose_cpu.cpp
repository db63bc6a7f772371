// Changes a tensor's memory order, a square of SIMD vectors at a time.
#include "common/parallel.h"
#include "common/simd.h"
#include "dense/dense.h"

namespace pipeops {

void transposing_copy(View<const float, 3> from, View<float, 3> to, int threads) {
  constexpr int L = kLanes<float>;
  // A task's block is read and written in stretches of up to 1 KB, and fits the L2 cache.
  constexpr int64_t kSide = 256;
  const int64_t rows = from.shape[1], columns = from.shape[2];
  const int64_t down = ceil_div(rows, kSide), across = ceil_div(columns, kSide);
  parallel_for(from.shape[0] * down * across, threads, [&](int64_t task) {
    const int64_t signal = task / across / down;
    const int64_t top = task / across % down * kSide, left = task % across * kSide;
    const int64_t bottom = std::min(top + kSide, rows), right = std::min(left + kSide, columns);
    const int64_t from_stride = from.stride[1], to_stride = to.stride[2];
    for (int64_t row = top; row < bottom; row += L) {
      for (int64_t column = left; column < right; column += L) {
        const float* const source = from.at(signal, row, column);
        float* const target = to.at(signal, row, column);
        const auto copy = [&](int64_t height, int64_t width) PIPEOPS_INLINE_LAMBDA {
          Vec<float> square[L];
          unroll<L>([&](auto i) PIPEOPS_INLINE_LAMBDA {
            square[i] = i < height ? load_some(source + i * from_stride, 1, width) : Vec<float>{};
            __builtin_prefetch(source + i * from_stride + 4 * L);
          });
          transpose(square);
          unroll<L>([&](auto i) PIPEOPS_INLINE_LAMBDA {
            if (i < width) store_some(target + i * to_stride, 1, height, square[i]);
            __builtin_prefetch(target + i * to_stride + 4 * L, 1);
          });
        };
        if (row + L <= bottom && column + L <= right) {
          copy(L, L);
        } else {
          copy(bottom - row, right - column);
        }
      }
    }
  });
}

}  // namespace pipeops
