// Multiplies rows of inputs by a matrix, in blocks that fit the registers and the caches (Goto and
// van de Geijn, 2008, doi:10.1145/1356052.1356053). Rows are reached through pointers, so that a
// convolution reads its image in place (Dukhan, 2019, arXiv:1907.02129).
#pragma once

#include <array>
#include <span>

#include "common/buffer.h"
#include "common/parallel.h"
#include "common/rows.h"

namespace pipeops::product {

using V = Vec<float>;
constexpr int L = kLanes<float>;

// A tile's sums fill 24 of AVX-512's 32 registers, or 12 of the 16 that narrower sets have.
constexpr int kTileRows = 6, kPanelVectors = L == 16 ? 4 : 2, kPanelColumns = kPanelVectors * L;
constexpr int kBlockRows = 48;
// The packed part of the matrix is at most this large, so that it stays in the L2 cache.
constexpr int64_t kMostDepth = 256, kMostColumns = L == 16 ? 384 : 192;

// A stretch of the inner axis. It starts at `offset` in each input row, and at row `depth` of the
// packed matrix.
struct Run {
  int64_t offset, depth, count;
};

// Some input rows that have the same runs, and where each one's results go.
struct RowBlock {
  int count = 0;
  const float* inputs[kBlockRows];
  float* outputs[kBlockRows];
  int64_t step = 1;  // the distance between neighbours in a run
  std::span<const Run> runs;
};

// Up to kPanelColumns columns of the matrix, packed row after row.
struct Panel {
  const float* packed;
  int64_t first_column, columns;
  const float* bias;  // optional
  bool adds_to_output;
};

template <int Rows, int Vectors>
void multiply_tile(const RowBlock& block, int first_row, const Panel& panel) {
  V sums[Rows][Vectors] = {};
  const float* inputs[Rows];
  unroll<Rows>([&](auto r) PIPEOPS_INLINE_LAMBDA {
    inputs[r] = block.inputs[first_row + r];
    unroll<Vectors>([&](auto v) PIPEOPS_INLINE_LAMBDA {
      __builtin_prefetch(block.outputs[first_row + r] + panel.first_column + v * L, 1);
    });
  });
  const int64_t step = block.step;
  for (const Run& run : block.runs) {
    const float* weights = panel.packed + run.depth * Vectors * L;
    const float* const end = weights + run.count * Vectors * L;
    for (int64_t at = run.offset; weights != end; weights += Vectors * L, at += step) {
      V columns[Vectors];
      unroll<Vectors>(
          [&](auto v) PIPEOPS_INLINE_LAMBDA { columns[v] = in_register(load(weights + v * L)); });
      unroll<Rows>([&](auto r) PIPEOPS_INLINE_LAMBDA {
        const V value = splat(inputs[r][at]);
        unroll<Vectors>([&](auto v) PIPEOPS_INLINE_LAMBDA { sums[r][v] += value * columns[v]; });
      });
    }
  }
  const Panel where = panel;  // The stores below cannot change a copy, so it stays in registers.
  unroll<Rows>([&](auto r) PIPEOPS_INLINE_LAMBDA {
    float* const out = block.outputs[first_row + r] + where.first_column;
    const float* const addend = where.adds_to_output ? out : where.bias;
    unroll<Vectors>([&](auto v) PIPEOPS_INLINE_LAMBDA {
      const int64_t lanes = v + 1 < Vectors ? L : where.columns - v * L;
      if (addend) sums[r][v] += load_some(addend + v * L, 1, lanes);
      store_some(out + v * L, 1, lanes, sums[r][v]);
    });
  });
}

// A tile reads its rows side by side, which the processor does not recognise as one stream. So this
// fetches the rows of the tile after next, supposing that rows go on at the same distance.
PIPEOPS_INLINE void prefetch_inputs(const RowBlock& block, int first_row) {
  if (block.step != 1 || block.runs.size() != 1 || block.count < 2) return;
  const Run run = block.runs[0];
  if (run.count > 128) return;  // Longer rows are streams of their own.
  const int64_t distance = block.inputs[1] - block.inputs[0];
  for (int row = 2 * kTileRows; row < 3 * kTileRows; ++row) {
    const float* const start = block.inputs[first_row] + row * distance + run.offset;
    for (int64_t i = 0; i < run.count; i += 16) __builtin_prefetch(start + i);
  }
}

inline void multiply_block(const RowBlock& block, const Panel& panel, bool is_first) {
  static constexpr auto kTiles = []<int... I>(std::integer_sequence<int, I...>) {
    return std::array{multiply_tile<I % kTileRows + 1, I / kTileRows + 1>...};
  }(std::make_integer_sequence<int, kTileRows * kPanelVectors>{});
  const auto* const of_width = &kTiles[(ceil_div(panel.columns, L) - 1) * kTileRows];
  for (int row = 0; row < block.count; row += kTileRows) {
    if (is_first) prefetch_inputs(block, row);
    of_width[std::min(block.count - row, kTileRows) - 1](block, row, panel);
  }
}

// Copies some rows and up to kPanelColumns columns of a matrix, padding each row to whole vectors.
inline void pack(View<const float, 2> matrix, Range rows, Range columns, float* packed) {
  const Region<const float> region{matrix.at(rows.first, columns.first), columns.size(),
                                   matrix.stride[1], matrix.stride[0]};
  unroll<kPanelVectors>([&](auto last) {
    if (last + 1 == ceil_div(columns.size(), L)) read_rows<last + 1>(region, rows.size(), packed);
  });
}

// How a product is divided into tasks. No sum's order depends on the number of threads.
struct Division {
  int64_t row_parts, column_parts;
  int threads;

  Division(int64_t rows, int64_t depth, int64_t columns, int64_t depth_parts, int most_threads) {
    // Waking another thread takes longer than a product below this size.
    const bool is_small = double(rows + 8) * depth * round_up(columns, L) < 5e5;
    threads = is_small ? 1 : most_threads;
    // Each task packs its own columns, which is worth repeating only for a few blocks of rows.
    const int64_t wanted = ceil_div(threads, depth_parts), vectors = ceil_div(columns, L);
    const int64_t by_rows = std::clamp<int64_t>(rows / (4 * kBlockRows), 1, wanted);
    const int64_t by_columns = std::min(ceil_div(wanted, by_rows), ceil_div(vectors, 2));
    column_parts = std::min(round_up(ceil_div(columns, kMostColumns), by_columns), vectors);
    row_parts = round_up(ceil_div(rows, 1024), ceil_div(wanted, by_columns));
  }
};

// Multiplies `rows` input rows by `matrix`, which is (depth, columns), and adds the optional bias.
// make_visitor() is called once on each thread. What it returns is called as
// visit(rows, depth, depth_part, multiply), and passes those rows to multiply(), a block at a time.
template <class MakeVisitor>
void multiply(int64_t rows, View<const float, 2> matrix, const float* bias, int64_t depth_parts,
              int threads, MakeVisitor make_visitor) {
  const int64_t depth = matrix.shape[0], columns = matrix.shape[1], vectors = ceil_div(columns, L);
  const Division division(rows, depth, columns, depth_parts, threads);
  const int64_t row_parts = division.row_parts, column_parts = division.column_parts;
  parallel_workers(depth_parts * row_parts * column_parts, division.threads, [&] {
    Buffer<float> buffer(std::min(depth, kMostDepth) * ceil_div(vectors, column_parts) * L);
    return [&, buffer = std::move(buffer), visit = make_visitor()](int64_t task) mutable {
      const int64_t depth_part = task / column_parts / row_parts;
      const Range own_rows = Range{0, rows}.share(task / column_parts % row_parts, row_parts);
      const Range own_vectors = Range{0, vectors}.share(task % column_parts, column_parts);
      const Range own_depth = Range{0, depth}.share(depth_part, depth_parts);
      const int64_t slices = ceil_div(own_depth.size(), kMostDepth);
      for (int64_t slice = 0; slice < slices; ++slice) {
        const Range inner = own_depth.share(slice, slices);
        Panel panels[kMostColumns / kPanelColumns];
        int count = 0;
        for (int64_t v = own_vectors.first; v < own_vectors.end; v += kPanelVectors) {
          const Range part{v * L,
                           std::min({(v + kPanelVectors) * L, own_vectors.end * L, columns})};
          float* const packed = &buffer[(v - own_vectors.first) * L * inner.size()];
          pack(matrix, inner, part, packed);
          const float* const own_bias = bias && depth_part == 0 ? bias + part.first : nullptr;
          panels[count++] = {packed, part.first, part.size(), own_bias, slice > 0};
        }
        visit(own_rows, inner, depth_part, [&](const RowBlock& block) {
          for (int i = 0; i < count; ++i) multiply_block(block, panels[i], i == 0);
        });
      }
    };
  });
}

}  // namespace pipeops::product
