// Overlap-save on the GPU: the steps that the transform and the scalogram share.
//
// A thread block takes one block of one signal. It keeps that block's spectrum on chip and runs the
// group's filters over it, several at once where they are decimated. Only results reach memory.
#pragma once

#include <bit>

#include "common/fft.cuh"
#include "cwt/bank.h"

namespace pipeops {

constexpr int kMostFftThreads = 512;

// One launch: a group of filters over every signal.
template <class T>
struct GroupWork {
  Bank<T> bank;
  Group group;
  int bits;
  int64_t length, tasks;
  int64_t splits;  // thread blocks that share one block's filters
  // Complex values that a thread block needs; and if they do not fit on chip, where they are.
  int64_t room;
  Complex<T>* spilt;
};

// Filters with one decimation, whose transforms together fill the work array.
struct Batch {
  int64_t first;
  int count, bits;
};

// OnChip tells the compiler that the arrays are in shared memory.
template <class T, bool OnChip>
class GpuBlock {
  using C = Complex<T>;

 public:
  __device__ GpuBlock(const GroupWork<T>& work, int64_t task)
      : signal(task / work.splits / work.group.blocks),
        index(task / work.splits % work.group.blocks),
        block{&work.group, work.group.origin + index * work.group.step, 0},
        size(1 << work.bits),
        w_(work),
        split_(task % work.splits),
        memory_(OnChip || !work.spilt ? shared_memory<C>() : work.spilt + blockIdx.x * work.room) {}

  // The arrays, in this order. A kernel asks for room for as many as it uses.
  __device__ C* work() const { return memory_; }
  __device__ C* spectrum() const { return memory_ + size; }  // half of it: the signal is real
  __device__ C* gradient() const { return memory_ + w_.room - size; }
  __device__ C* second_work() const { return gradient() - size; }

  __device__ __forceinline__ void read(View<const T, 2> x) const {
    const int64_t start = block.input_start(), length = w_.length;
    const bool reflects = w_.bank.reflect && (start < 0 || start + size > length);
    const T* const row = x.at(signal);
    const auto samples = [&](Comb comb, C* values) {
      int64_t positions[16];
      unroll<16>([&](auto m) { positions[m] = start + comb[m]; });
      if (reflects) unroll<16>([&](auto m) { positions[m] = reflected(positions[m], length); });
      unroll<16>([&](auto m) {
        const bool inside = uint64_t(positions[m]) < uint64_t(length);
        values[m] = {inside ? row[positions[m] * x.stride[1]] : T{0}, 0};
      });
    };
    block_fft(work(), w_.bits, 1, samples, [&](Comb comb, const C* values) {
      unroll<8>([&](auto m) { spectrum()[comb[m]] = values[m]; });
      if (comb.first == 0) spectrum()[size / 2] = values[8];
    });
  }

  template <class Body>
  __device__ __forceinline__ void for_each_batch(Body body) const {
    const int64_t filters = w_.group.end_filter - w_.group.first_filter;
    const int64_t end = w_.group.first_filter + filters * (split_ + 1) / w_.splits;
    for (int64_t first = w_.group.first_filter + filters * split_ / w_.splits; first < end;) {
      const int decimation = filter(first).decimation;
      int count = 1;
      while (count < 1 << decimation && first + count < end &&
             filter(first + count).decimation == decimation)
        ++count;
      body(Batch{first, count, w_.bits - decimation});
      first += count;
    }
  }

  __device__ const Filter& filter(int64_t i) const { return w_.bank.filter(i); }

  // The batch's outputs over the block last read, at every 2^decimation-th sample, less their
  // carriers: a band goes in from bin 0, so that the zeros beyond it cost little.
  template <class Sink>
  __device__ __forceinline__ void apply_without_carrier(Batch batch, Sink sink) const {
    const auto product = [&](Comb comb, C* values) {
      const Band band = band_of(batch.first + comb.which);
      unroll<16>([&](auto m) { values[m] = {0, 0}; });
      // A band that is wider than the decimated rate goes round again.
#pragma unroll 1
      for (; comb.first < band.bins; comb.first += 1 << batch.bits) {
        unroll<4>([&](auto quarter) {
          if (comb[4 * quarter] >= band.bins) return;
          C response[4];
          unroll<4>([&](auto i) {
            const int k = comb[4 * quarter + i];
            response[i] = k < band.bins ? band(k) : C{0, 0};
          });
          unroll<4>([&](auto i) {
            const C a = input_at(band.first + comb[4 * quarter + i]), b = response[i];
            C& total = values[4 * quarter + i];
            total = {total.re + a.re * b.re - a.im * b.im, total.im + a.re * b.im + a.im * b.re};
          });
        });
      }
    };
    block_fft(work(), batch.bits, batch.count, product, sink);
  }

  // The outputs themselves. A band starts at a multiple of 16, so a comb's carrier has one value.
  template <class Sink>
  __device__ __forceinline__ void apply(Batch batch, Sink sink) const {
    apply_without_carrier(batch, [&](Comb comb, C(&values)[16]) {
      const unsigned first_bin = filter(batch.first + comb.which).first_bin;
      const C carrier = unit_root<T>(first_bin * comb.first, batch.bits);
      unroll<16>([&](auto m) { values[m] = values[m] * carrier; });
      sink(comb, values);
    });
  }

  // Bin k of the gradient belongs to thread k mod blockDim throughout, so it needs no atomics.
  __device__ void start_gradient() const {
    for (int k = threadIdx.x; k < size; k += blockDim.x) gradient()[k] = C{0, 0};
  }

  // The adjoint of apply(). source gives the conjugates of the outputs' gradients.
  template <class Source>
  __device__ __forceinline__ void add_gradient(Batch batch, C* scratch, Source source) const {
    block_fft(scratch, batch.bits, batch.count, source, WorkArray<T>{scratch, batch.bits});
    for (int which = 0; which < batch.count; ++which) {
      const Band band = band_of(batch.first + which);
      for (int i = (threadIdx.x - band.first) & (blockDim.x - 1); i < band.bins; i += blockDim.x) {
        const int bin = band.first + i;
        C& total = gradient()[bin & (size - 1)];
        total = total + scratch[swizzled((which << batch.bits) + (bin & ((1 << batch.bits) - 1)))] *
                            band(i);
      }
    }
    __syncthreads();
  }

  // The adjoint of read(), before padding is undone. partials is (signals, blocks, size).
  __device__ __forceinline__ void finish_gradient(T* partials) const {
    T* const out = partials + (signal * w_.group.blocks + index) * size;
    const auto source = [&](Comb comb, C* values) {
      unroll<16>([&](auto m) { values[m] = gradient()[comb[m]].conj(); });
    };
    block_fft(work(), w_.bits, 1, source, [&](Comb comb, const C* values) {
      unroll<16>([&](auto m) { out[comb[m]] = values[m].re; });
    });
  }

  const int64_t signal, index;
  const Block block;
  const int size;

 private:
  struct Band {
    const T* re;
    int first, bins;
    __device__ __forceinline__ C operator()(int i) const { return {re[i], re[bins + i]}; }
  };

  __device__ __forceinline__ Band band_of(int64_t i) const {
    return {w_.bank.coefficients.at(filter(i).spectrum_offset), int(filter(i).first_bin),
            int(filter(i).bins)};
  }

  // The spectrum holds the lower half of the input's transform, conjugated.
  __device__ __forceinline__ C input_at(int bin) const {
    const int centred = ((bin + size / 2) & (size - 1)) - size / 2;
    const C held = spectrum()[centred < 0 ? -centred : centred];
    return centred < 0 ? held : held.conj();
  }

  // Out of line, or its division would be repeated for each of a thread's sixteen samples.
  static __device__ __noinline__ int64_t reflected(int64_t position, int64_t length) {
    return reflect_position(position, length);
  }

  const GroupWork<T>& w_;
  const int64_t split_;
  C* const memory_;
};

// More splits fill the card's `places` more evenly, but each repeats the forward transform.
inline int64_t best_splits(const Group& group, int64_t tasks, int64_t places) {
  const auto time = [&](int64_t splits) {
    return ceil_div(tasks * splits, places) * (1 + ceil_div(group.transforms, splits));
  };
  int64_t best = 1;
  for (int64_t splits = 2; splits <= std::min(group.transforms, places); ++splits) {
    if (time(splits) < time(best)) best = splits;
  }
  return best;
}

// Launches one group with room for `halves` half-sizes. Kernels::of<OnChip> is the kernel.
// With `split`, several thread blocks may share out a block's filters.
template <class Kernels, class T, class... Arguments>
void launch_group(const Gpu& gpu, const Bank<T>& bank, const Group& group, int64_t signals,
                  int64_t length, int halves, bool split, Arguments... arguments) {
  if (group.size > 1 << 28) {
    throw std::invalid_argument(
        "a wavelet needs an FFT of over 2^28 points on the GPU; raise the lowest frequency");
  }
  GroupWork<T> work{bank,
                    group,
                    std::countr_zero(uint64_t(group.size)),
                    length,
                    signals * group.blocks,
                    1,
                    group.size / 2 * halves + 2,
                    nullptr};
  if (work.tasks == 0) return;
  const int threads = std::clamp<int64_t>(group.size / 16, kWarp, kMostFftThreads);
  if (split)
    work.splits = best_splits(group, work.tasks, gpu.multiprocessors() * kMostFftThreads / threads);
  work.tasks *= work.splits;
  const int64_t bytes = work.room * sizeof(Complex<T>);
  if (bytes <= gpu.shared_limit()) {
    // float64 makes do with one variant, to keep the build short.
    return gpu.launch(Kernels::template of<sizeof(T) == 4>(), work.tasks, threads, bytes, work,
                      arguments...);
  }
  constexpr int64_t kMostSpiltBytes = 256 << 20;
  const int64_t blocks =
      std::min({work.tasks, gpu.multiprocessors(), ceil_div(kMostSpiltBytes, bytes)});
  work.spilt = gpu.allocate<Complex<T>>(blocks * work.room);
  gpu.launch(Kernels::template of<false>(), blocks, threads, 0, work, arguments...);
}

#define PIPEOPS_KERNEL_VARIANTS(Name, kernel) \
  template <class T>                          \
  struct Name {                               \
    template <bool OnChip>                    \
    static auto of() {                        \
      return kernel<T, OnChip>;               \
    }                                         \
  }

namespace {

// Each sample gathers from the blocks that read it, in a fixed order.
template <class T>
__global__ void overlap_add(int64_t items, Group group, bool reflect, const T* partials,
                            View<T, 2> grad_x) {
  const int64_t length = grad_x.shape[1], start = group.origin - group.margin;
  const int64_t span = (group.blocks - 1) * group.step + group.size;
  for_each_item(items, [&](int64_t item) {
    const int64_t signal = item / length, n = item % length;
    T total = 0;
    const auto gather = [&](int64_t at) {
      const int64_t last = at / group.step < group.blocks ? at / group.step : group.blocks - 1;
      for (int64_t b = last; b >= 0 && at - b * group.step < group.size; --b) {
        total += partials[(signal * group.blocks + b) * group.size + at - b * group.step];
      }
    };
    if (reflect) {
      const int64_t period = length > 1 ? 2 * length - 2 : 1;
      for (int64_t at = (n - start) % period; at < span; at += period) gather(at);
      const bool mirrored = n > 0 && n < length - 1;
      for (int64_t at = (period - n - start) % period; mirrored && at < span; at += period)
        gather(at);
    } else {
      gather(n - start);
    }
    *grad_x.at(signal, n) += total;
  });
}

// Runs a kernel that ends in finish_gradient() for each group, and adds up what they leave.
template <class Kernels, class T, class... Arguments>
void gather_gradient(const Gpu& gpu, const Bank<T>& bank, View<T, 2> grad_x, int halves,
                     Arguments... arguments) {
  const int64_t signals = grad_x.shape[0], length = grad_x.shape[1];
  int64_t most = 0;
  for (int64_t g = 0; g < bank.groups(); ++g)
    most = std::max(most, bank.group(g).blocks * bank.group(g).size);
  T* const partials = gpu.allocate<T>(signals * most);
  gpu.zero(grad_x.data, signals * length);
  for (int64_t g = 0; g < bank.groups(); ++g) {
    launch_group<Kernels>(gpu, bank, bank.group(g), signals, length, halves, false, arguments...,
                          partials);
    gpu.launch_items(overlap_add<T>, signals * length, bank.group(g), bank.reflect, partials,
                     grad_x);
  }
}

}  // namespace
}  // namespace pipeops
