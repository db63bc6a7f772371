cmake_minimum_required(VERSION 3.20)
project(pipeops LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "pipeops needs GCC or Clang: its kernels use their vector extensions")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

set(CPU_SOURCES
    csrc/cpu_module.cpp
    csrc/cwt/filter_bank_cpu.cpp
    csrc/cwt/scalogram_cpu.cpp
    csrc/deform/deform_cpu.cpp
    csrc/scan/scan_backward_cpu.cpp
    csrc/scan/scan_cpu.cpp
    csrc/vmd/vmd_cpu.cpp)

# One module per instruction set, so the linker can never hand AVX code to a CPU without it.
function(add_cpu_module name vector_bytes)
  set(target _cpu_${name})
  pybind11_add_module(${target} NO_EXTRAS ${CPU_SOURCES})
  target_include_directories(${target} PRIVATE csrc)
  target_compile_definitions(${target} PRIVATE PIPEOPS_MODULE=${target}
                                               PIPEOPS_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  install(TARGETS ${target} LIBRARY DESTINATION pipeops)
endfunction()

add_cpu_module(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # -mtune=haswell: GCC's generic tuning splits unaligned 32-byte loads in two.
  add_cpu_module(avx2 32 -mavx2 -mfma -mtune=haswell)
  add_cpu_module(avx512 64 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()
