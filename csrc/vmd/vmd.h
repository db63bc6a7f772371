// The ADMM sweeps of variational mode decomposition, on real (cosine) spectra.
#pragma once

#include "common/executor.h"
#include "common/quick.h"
#include "common/view.h"

namespace pipeops {

// What a sweep adds up over the bins of one mode.
struct ModeSums {
  double power, moment, change;

  constexpr void operator+=(const ModeSums& other) {
    power += other.power;
    moment += other.moment;
    change += other.change;
  }
};

// Updates one mode's bins, whose `distance` from its centre is scaled by sqrt(alpha), and returns
// the change. The residual is the spectrum less the modes and half the dual.
template <class V>
PIPEOPS_INLINE V relax(V& residual, V& mode, V distance) {
  const V old = mode;
  mode = quick_quotient<V>(residual + old, distance * distance + 1);
  residual -= mode - old;
  return mode - old;
}

// The dual step. The modes' sum less the spectrum is -(residual + half the dual).
template <class V, class T>
PIPEOPS_INLINE void ascend(V& residual, V& half_dual, T half_tau) {
  const V step = -half_tau * (residual + half_dual);
  half_dual += step;
  residual -= step;
}

// Bins of a run are counted from the one nearest the centre, which float32 can do finely at any
// length.
constexpr double nearest_bin(double centre, int64_t size) {
  return centre > 0 ? centre < size ? int64_t(centre + 0.5) : size : 0;
}

// Every tensor is dense.
template <class T>
struct Sweeps {
  View<const T, 2> spectrum;  // (signals, bins)
  View<T, 3> modes;           // (signals, modes, bins)
  View<T, 3> previous_modes;  // if given: the modes before the last sweep
  View<double, 2> centres;    // (signals, modes), in cycles a sample: the start, then the result
  View<double, 3> history;  // if given, (signals, max_sweeps, modes): the centres after each sweep
  View<int64_t, 2> outcomes;  // (signals, 2): the sweeps that ran, and whether they converged
  int64_t max_sweeps;
  double alpha, tau;
  // A signal stops when each mode's change is within `relative` of its power, or when all the
  // changes together are within `absolute`. A negative limit is never met.
  double relative, absolute;
  bool pin_first;

  constexpr int64_t count() const { return modes.shape[1]; }
  constexpr int64_t length() const { return modes.shape[2]; }
  constexpr double bin_width() const { return 0.5 / length(); }

  constexpr bool is_settled(const ModeSums& sums) const {
    return relative >= 0 && sums.change <= relative * sums.power;
  }

  // A mode with no energy stays where it is.
  constexpr bool moves(int64_t mode, double power) const {
    return !(power == 0 || (pin_first && mode == 0));
  }

  // `sums` are in bins.
  constexpr double next_centre(int64_t mode, double centre, const ModeSums& sums) const {
    return moves(mode, sums.power) ? sums.moment / sums.power * bin_width() : centre;
  }
};

// Gathers the modes' sums into the decision to stop.
class Verdict {
 public:
  template <class T>
  constexpr void add(const Sweeps<T>& sweeps, const ModeSums& sums) {
    settled_ &= sweeps.is_settled(sums);
    change_ += sums.change;
  }
  template <class T>
  constexpr bool converged(const Sweeps<T>& sweeps) const {
    return settled_ || change_ <= sweeps.absolute;
  }
  constexpr bool failed() const { return change_ != change_; }

 private:
  bool settled_ = true;
  double change_ = 0;
};

template <class T>
void vmd_sweeps(const Sweeps<T>& sweeps, Executor executor);

// On the CPU alone. Here `modes` holds the sorted modes' gradient, `centres` only the start, and
// `outcomes` the sweeps that ran, none over max_sweeps.
template <class T>
void vmd_sweeps_backward(const Sweeps<T>& sweeps, View<const T, 2> grad_centres,
                         View<T, 2> grad_spectrum, int threads);

}  // namespace pipeops
