cmake_minimum_required(VERSION 3.26)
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

file(GLOB CPU_SOURCES CONFIGURE_DEPENDS csrc/cpu_module.cpp csrc/*/*.cpp)

# One module per instruction set, so the linker can never hand AVX code to a CPU without it.
function(add_cpu_module name vector_bytes)
  set(target _cpu_${name})
  pybind11_add_module(${target} NO_EXTRAS ${CPU_SOURCES})
  target_include_directories(${target} PRIVATE csrc)
  target_compile_definitions(${target} PRIVATE PIPEOPS_MODULE=${target} PIPEOPS_DEVICE="cpu"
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

# The CUDA kernels are built where there is an nvcc that can build them. Otherwise a GPU gets Triton.
set(PIPEOPS_CUDA "$ENV{PIPEOPS_CUDA}" CACHE STRING "ON or OFF; empty builds them if nvcc is found")
if(PIPEOPS_CUDA STREQUAL "")
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(PIPEOPS_CUDA OR (PIPEOPS_CUDA STREQUAL "" AND CMAKE_CUDA_COMPILER))
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90) # 90 includes PTX, for later cards
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.4 AND NOT PIPEOPS_CUDA)
    message(WARNING "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is older than 12.4: no CUDA kernels")
    return()
  endif()
  file(GLOB CUDA_SOURCES CONFIGURE_DEPENDS csrc/*/*.cu)
  pybind11_add_module(_cuda NO_EXTRAS csrc/cuda_module.cpp ${CUDA_SOURCES})
  set_target_properties(_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
  target_include_directories(_cuda PRIVATE csrc)
  target_compile_definitions(_cuda PRIVATE PIPEOPS_CUDA PIPEOPS_DEVICE="cuda")
  target_compile_options(_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  install(TARGETS _cuda LIBRARY DESTINATION pipeops)
endif()
