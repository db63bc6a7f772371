// A tensor as the kernels see it: a pointer, a shape and strides counted in elements.
#pragma once

#include <cstdint>

namespace pipeops {

using std::int64_t;

template <class T, int Rank>
struct View {
  T* data = nullptr;
  int64_t shape[Rank] = {};
  int64_t stride[Rank] = {};

  // Returns the address of an element. Trailing indices that are left out count as zero.
  template <class... Index>
  constexpr T* at(Index... index) const {
    int axis = 0;
    int64_t offset = 0;
    ((offset += static_cast<int64_t>(index) * stride[axis++]), ...);
    return data + offset;
  }
};

// A view that stays on the host when the kernel's other views are on a GPU.
template <class T, int Rank>
struct HostView : View<T, Rank> {};

struct Range {
  int64_t first, end;

  constexpr int64_t size() const { return end - first; }
  // Returns one of `parts` nearly equal shares.
  constexpr Range share(int64_t part, int64_t parts) const {
    return {first + size() * part / parts, first + size() * (part + 1) / parts};
  }
  bool operator==(const Range&) const = default;
};

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace pipeops
