// A matrix product, and a convolution as the product of its patches and its weights.
#include "dense/product_cpu.h"

#include <vector>

#include "dense/dense.h"
#include "dense/taps_cpu.h"

namespace pipeops {

using product::kBlockRows;
using product::RowBlock;
using product::Run;

void matrix_product(View<const float, 2> left, View<const float, 2> right,
                    View<const float, 1> bias, View<float, 3> out, int threads) {
  // A transposed factor would be read one cache line at each step, so its blocks are copied first.
  const bool is_transposed = left.stride[0] == 1 && left.stride[1] > 1;
  product::multiply(left.shape[0], right, bias.data, out.shape[0], threads, [&] {
    Buffer<float> staging(is_transposed ? kBlockRows * product::kMostDepth : 0);
    return [&, staging = std::move(staging)](Range rows, Range depth, int64_t part, auto multiply) {
      const Run whole{0, 0, depth.size()};
      RowBlock block;
      block.runs = {&whole, 1};
      block.step = is_transposed ? kBlockRows : left.stride[1];
      for (int64_t first = rows.first; first < rows.end; first += kBlockRows) {
        block.count = std::min<int64_t>(kBlockRows, rows.end - first);
        if (is_transposed) {
          const Region<const float> region{left.at(first, depth.first), block.count, 1,
                                           left.stride[1]};
          read_rows<kBlockRows / product::L>(region, depth.size(), staging.data());
        }
        for (int r = 0; r < block.count; ++r) {
          block.inputs[r] = is_transposed ? &staging[r] : left.at(first + r, depth.first);
          block.outputs[r] = out.at(part, first + r);
        }
        multiply(block);
      }
    };
  });
}

namespace {

// Neighbouring output positions along one axis, whose taps inside the image are the same.
struct Band {
  Range positions, taps;
};

std::vector<Band> bands_of(const Axis& axis) {
  std::vector<Band> bands;
  for (int64_t position = 0; position < axis.outputs; ++position) {
    const Range taps = axis.taps_inside(position);
    if (bands.empty() || bands.back().taps != taps) bands.push_back({{position, position}, taps});
    ++bands.back().positions.end;
  }
  return bands;
}

}  // namespace

// Pixels are grouped by which of their taps lie inside the image, and the others are skipped. In a
// network's last layers, whose images are a few pixels wide, that saves up to half of the work.
void full_convolution(const ImageConvolution<float>& convolution, View<const float, 1> bias,
                      View<float, 4> out, int threads) {
  const View<const float, 4> x = convolution.x;
  const auto [down, across] = axes_of(convolution, out.shape);
  const std::vector<Band> row_bands = bands_of(down), column_bands = bands_of(across);
  const int64_t channels = x.shape[1], depth = down.taps * across.taps * channels;
  const View<const float, 2> matrix{convolution.weight.data, {depth, out.shape[1]}, {1, depth}};

  // Each row of the kernel is one run, since its pixels follow each other in the image.
  const auto find_runs = [&](Range rows, Range columns, Range inner, std::vector<Run>& runs) {
    runs.clear();
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const int64_t start = (row * across.taps + columns.first) * channels;
      const int64_t first = std::max(start, inner.first);
      const int64_t end = std::min(start + columns.size() * channels, inner.end);
      const int64_t offset = (row - rows.first) * x.stride[2] + first - start;
      if (first < end) runs.push_back({offset, first - inner.first, end - first});
    }
  };
  const int64_t pixels = out.shape[0] * down.outputs * across.outputs;
  product::multiply(pixels, matrix, bias.data, 1, threads, [&] {
    return [&, runs = std::vector<Run>()](Range own, Range inner, int64_t, auto multiply) mutable {
      // A task takes whole lines, which are the rows of all the batch's images in turn.
      const Range lines{own.first / across.outputs, own.end / across.outputs};
      for (const Band& rows : row_bands) {
        for (const Band& columns : column_bands) {
          find_runs(rows.taps, columns.taps, inner, runs);
          if (runs.empty() && inner.first > 0) continue;
          RowBlock block;
          block.runs = runs;
          for (int64_t line = lines.first; line < lines.end; ++line) {
            const int64_t image = line / down.outputs, row = line % down.outputs;
            if (row < rows.positions.first || row >= rows.positions.end) continue;
            for (int64_t column = columns.positions.first; column < columns.positions.end;
                 ++column) {
              block.inputs[block.count] = x.at(image, 0, down.input_of(row, rows.taps.first),
                                               across.input_of(column, columns.taps.first));
              block.outputs[block.count] = out.at(image, 0, row, column);
              if (++block.count < kBlockRows) continue;
              multiply(block);
              block.count = 0;
            }
          }
          multiply(block);
        }
      }
    };
  });
}

}  // namespace pipeops
