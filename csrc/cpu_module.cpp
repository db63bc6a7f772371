// The CPU extension. Python checks shapes, allocates the outputs and passes the thread count.
#include <pybind11/stl.h>
#include <sys/mman.h>

#include "common/tensor_caster.h"
#include "cwt/cwt.h"
#include "deform/deform.h"

namespace pipeops {
namespace {

namespace py = pybind11;

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names{"baseline"};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

void advise_huge_pages([[maybe_unused]] uintptr_t address, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t start = round_up(address, 4096);
  madvise(reinterpret_cast<void*>(start), address + bytes - start, MADV_HUGEPAGE);
#endif
}

// A kernel whose first parameter is a struct takes it from Python as a tuple of its members.
template <class... Members, class Struct, class... Rest>
void bind(py::module_& module, const char* name, void (*kernel)(const Struct&, Rest...)) {
  const auto call = [kernel](std::tuple<Members...> members, Rest... rest) {
    kernel(std::apply([](auto... each) { return Struct{each...}; }, members), rest...);
  };
  module.def(name, call, py::call_guard<py::gil_scoped_release>());
}

template <class T>
void bind_kernels(py::module_ module) {
  using Table = View<const int64_t, 2>;
  using In1 = View<const T, 1>;
  using In3 = View<const T, 3>;
  using In4 = View<const T, 4>;
  const auto bind_bank = [&](const char* name, auto kernel) {
    bind<Table, Table, In1, bool>(module, name, kernel);
  };
  bind_bank("filter_bank", filter_bank<T>);
  bind_bank("filter_bank_backward", filter_bank_backward<T>);
  bind_bank("scalogram", scalogram<T>);
  bind_bank("scalogram_backward", scalogram_backward<T>);
  const auto bind_sampling = [&](const char* name, auto kernel) {
    bind<In3, In4, In4, int64_t, int64_t, int64_t, double>(module, name, kernel);
  };
  bind_sampling("deform_sample", deform_sample<T>);
  bind_sampling("deform_sample_backward", deform_sample_backward<T>);
}

}  // namespace

PYBIND11_MODULE(PIPEOPS_MODULE, module) {
  module.def("instruction_sets", instruction_sets);
  module.def("advise_huge_pages", advise_huge_pages);
  bind_kernels<float>(module.def_submodule("float32"));
  bind_kernels<double>(module.def_submodule("float64"));
}

}  // namespace pipeops
