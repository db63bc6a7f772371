// The output's 8 bytes a sample set the floor. They leave the last FFT pass in whole lines.
#include "cwt/blocks_cuda.cuh"
#include "cwt/cwt.h"

namespace pipeops {
namespace {

// From a filter's samples in a block to its row of a complex (signals, filters, columns) tensor.
template <class C>
struct OutputRow {
  C* data;
  int first, span, step;

  template <class T>
  __device__ OutputRow(View<T, 4> tensor, int64_t signal, const Filter& filter, const Columns& columns)
      : data(reinterpret_cast<C*>(tensor.at(signal, filter.row, columns.first))),
        first(columns.count ? columns.first_sample : 0),
        span(columns.count ? (columns.count - 1) * columns.sample_step + 1 : 0),
        step(columns.sample_step < span ? columns.sample_step : span) {}

  // Calls body(m, column) for those of a comb's samples that are output columns.
  template <class Body>
  __device__ __forceinline__ void for_each(Comb comb, Body body) const {
    comb.first -= first;
    if (step == 1) {
      unroll<16>([&](auto m) {
        if (unsigned(comb[m]) < unsigned(span)) body(m, data[comb[m]]);
      });
    } else {
      unroll<16>([&](auto m) {
        const unsigned offset = comb[m];
        if (offset < unsigned(span) && offset % step == 0) body(m, data[offset / step]);
      });
    }
  }
};

template <class T, bool OnChip>
__global__ void __launch_bounds__(kMostFftThreads, 1)
    transform(const __grid_constant__ GroupWork<T> work, View<const T, 2> x, int64_t hop,
              View<T, 4> out) {
  for_each_task(work.tasks, [&](int64_t task) {
    const GpuBlock<T, OnChip> mine(work, task);
    mine.read(x);
    mine.for_each_batch([&](Batch batch) {
      const Columns columns(mine.block, mine.filter(batch.first), hop, work.length);
      mine.apply(batch, [&](Comb comb, const Complex<T>* values) {
        const OutputRow<Complex<T>> row(out, mine.signal, mine.filter(batch.first + comb.which), columns);
        row.for_each(comb, [&](auto m, Complex<T>& column) { column = values[m]; });
      });
    });
  });
}

template <class T, bool OnChip>
__global__ void __launch_bounds__(kMostFftThreads, 1)
    adjoint(const __grid_constant__ GroupWork<T> work, View<const T, 4> grad, int64_t hop,
            T* partials) {
  for_each_task(work.tasks, [&](int64_t task) {
    const GpuBlock<T, OnChip> mine(work, task);
    mine.start_gradient();
    mine.for_each_batch([&](Batch batch) {
      const Columns columns(mine.block, mine.filter(batch.first), hop, work.length);
      mine.add_gradient(batch, mine.work(), [&](Comb comb, Complex<T>* values) {
        const OutputRow<const Complex<T>> row(grad, mine.signal, mine.filter(batch.first + comb.which), columns);
        unroll<16>([&](auto m) { values[m] = {0, 0}; });
        row.for_each(comb, [&](auto m, const Complex<T>& column) { values[m] = column; });
        unroll<16>([&](auto m) { values[m] = values[m].conj(); });
      });
    });
    mine.finish_gradient(partials);
  });
}

PIPEOPS_KERNEL_VARIANTS(Transform, transform);
PIPEOPS_KERNEL_VARIANTS(Adjoint, adjoint);

}  // namespace

template <class T>
void filter_bank(const Bank<T>& bank, View<const T, 2> x, int64_t hop, View<T, 4> out,
                 Executor stream) {
  const Gpu gpu(stream);
  for (int64_t g = 0; g < bank.groups(); ++g) {
    launch_group<Transform<T>>(gpu, bank, bank.group(g), x.shape[0], x.shape[1], 3, true, x, hop,
                               out);
  }
}

template <class T>
void filter_bank_backward(const Bank<T>& bank, View<const T, 4> grad_out, int64_t hop,
                          View<T, 2> grad_x, Executor stream) {
  gather_gradient<Adjoint<T>>(Gpu(stream), bank, grad_x, 4, grad_out, hop);
}

PIPEOPS_INSTANTIATE_FILTER_BANK(float)
PIPEOPS_INSTANTIATE_FILTER_BANK(double)

}  // namespace pipeops
