// Uninitialised scratch memory, aligned to a cache line.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <new>

namespace pipeops {

// With ordinary pages, the faults on first writing a large block can take longer than a kernel.
inline void advise_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t start = (address + 4095) / 4096 * 4096;
  madvise(reinterpret_cast<void*>(start), address + bytes - start, MADV_HUGEPAGE);
#endif
}

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) { reserve(size); }

  // Makes room for `size` elements and returns their address. Growing discards the contents.
  T* reserve(int64_t size) {
    if (size > capacity_) {
      const size_t bytes = size * sizeof(T);
      memory_.reset(static_cast<T*>(::operator new(bytes, kAlignment)));
      if (bytes >= 4 << 20) advise_huge_pages(reinterpret_cast<uintptr_t>(data()), bytes);
      capacity_ = size;
    }
    return data();
  }

  T* data() const { return memory_.get(); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(T* memory) const { ::operator delete(memory, kAlignment); }
  };
  std::unique_ptr<T, Release> memory_;
  int64_t capacity_ = 0;
};

}  // namespace pipeops
