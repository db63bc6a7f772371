// The ADMM sweeps of variational mode decomposition, on real (cosine) spectra.
#pragma once

#include "common/view.h"

namespace pipeops {

// What a sweep adds up over the bins of one mode.
struct ModeSums {
  double power, moment, change;
};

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

  // `sums` are in bins. A mode with no energy stays where it is.
  constexpr double next_centre(int64_t mode, double centre, const ModeSums& sums) const {
    return sums.power == 0 || (pin_first && mode == 0) ? centre
                                                       : sums.moment / sums.power * bin_width();
  }
};

// Gathers the modes' sums into the decision to stop.
class Verdict {
 public:
  template <class T>
  constexpr void add(const Sweeps<T>& sweeps, const ModeSums& sums) {
    settled_ &= sweeps.relative >= 0 && sums.change <= sweeps.relative * sums.power;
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
void vmd_sweeps(const Sweeps<T>& sweeps, int threads);

}  // namespace pipeops
