// Tiles of sixteen columns, which one warp moves between any strided tensor and shared memory.
#pragma once

#include "common/gpu.cuh"

namespace pipeops {

// Rows are padded, so that each lane can read its own in 16-byte pieces with no bank conflicts.
constexpr int kSide = 16, kPitch = kSide + 4;

template <class T>
using Row = Pack<T, kSide>;

// Where a tile lies in a tensor, and how much of it exists.
template <class T>
struct Patch {
  T* data;
  int64_t row_stride, column_stride;
  int rows, columns;

  __device__ Patch transposed() const { return {data, column_stride, row_stride, columns, rows}; }
};

template <class T>
struct Tile {
  T* data;

  __device__ __forceinline__ T& at(int row, int column) const {
    return data[row * kPitch + column];
  }
  __device__ __forceinline__ Row<T>& row(int i) const {
    return reinterpret_cast<Row<T>&>(at(i, 0));
  }
  // In a tile with a row for each lane.
  __device__ __forceinline__ Row<T>& mine() const { return row(threadIdx.x); }

  // Starts to fill the tile, with zeros beyond the patch. See await_copies().
  template <int Rows = kWarp, class U>
  __device__ __forceinline__ void fetch(const Patch<U>& patch) const {
    for_each_piece<Rows>(patch, [](auto* here, auto* there, bool inside) {
      start_copy(here, there, inside);
    });
  }

  __device__ __forceinline__ void store(const Patch<T>& patch, bool add = false) const {
    __syncthreads();
    for_each_piece<kWarp>(patch, [&](auto* here, auto* there, bool inside) {
      auto piece = *here;
      if (inside && add) piece += *there;
      if (inside) *there = piece;
    });
    __syncthreads();
  }

 private:
  // Lanes lie side by side in the tensor's memory, with 16 bytes each if alignment allows.
  template <int Rows, class U, class Body>
  __device__ __forceinline__ void for_each_piece(const Patch<U>& patch, Body body) const {
    const int lane = threadIdx.x;
    if (patch.column_stride != 1) {
      walk<Rows, 1, 0, kWarp / Rows>(patch, lane % Rows, lane / Rows, body);
    } else if (constexpr int W = kPacked<T>;
               is_aligned(patch.data) && (patch.row_stride | patch.columns) % W == 0) {
      walk<Rows, W, kWarp * W / kSide, 0>(patch, lane * W / kSide, lane * W % kSide, body);
    } else {
      walk<Rows, 1, kWarp / kSide, 0>(patch, lane / kSide, lane % kSide, body);
    }
  }

  template <int Rows, int Width, int RowStep, int ColumnStep, class U, class Body>
  __device__ __forceinline__ void walk(const Patch<U>& patch, int row, int column,
                                       Body body) const {
    using Piece = Pack<T, Width>;
    using Far = std::conditional_t<std::is_const_v<U>, const Piece, Piece>;
    U* there = patch.data + row * patch.row_stride + column * patch.column_stride;
    const int64_t step = RowStep * patch.row_stride + ColumnStep * patch.column_stride;
    const int left = RowStep ? column < patch.columns ? patch.rows - row : 0
                     : row < patch.rows ? patch.columns - column
                                        : 0;
#pragma unroll 4
    for (int i = 0; i < Rows * kSide / kWarp / Width; ++i, there += step) {
      body(reinterpret_cast<Piece*>(&at(row + i * RowStep, column + i * ColumnStep)),
           reinterpret_cast<Far*>(there), i * (RowStep + ColumnStep) < left);
    }
  }
};

// Hands out a block's shared memory as tiles. On the host it counts their bytes.
template <class T>
class TileStock {
 public:
  constexpr explicit TileStock(T* memory) : memory_(memory) {}

  constexpr Tile<T> take(int rows = kWarp) {
    const Tile<T> tile{memory_ ? memory_ + used_ : nullptr};
    used_ += rows * kPitch;
    return tile;
  }
  constexpr int bytes() const { return used_ * sizeof(T); }

 private:
  T* memory_;
  int used_ = 0;
};

}  // namespace pipeops
