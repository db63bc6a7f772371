// The emulation's scheduler. x86-64 only: ucontext is thirty times slower than this stack switch.
#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>

#include <memory>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

constexpr size_t kSharedLimit = cudaDevAttrMaxSharedMemoryPerBlockOptin, kGuardBytes = 4096;
alignas(16) unsigned char pipeops_shared_memory[kSharedLimit + kGuardBytes];

// Saves the callee-saved registers and the stack pointer in *from, and resumes `to`.
extern "C" void pipeops_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .hidden pipeops_switch_stack
  .globl pipeops_switch_stack
pipeops_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace emulation {
namespace {

constexpr int kWarp = 32, kMostThreads = 1024, kStackWords = 32 * 1024 + 24;

enum State { kReady, kAtShuffle, kAtBarrier, kFinished };

struct Fiber {
  void* stack_pointer;
  State state;
  // Two slots take turns, so that a lane can give its next value before the last has been read.
  uint64_t given[2];
  unsigned shuffles;
};

Fiber fibers[kMostThreads];
void* scheduler;
const std::function<void()>* body;

void wait(State state) {
  Fiber& me = fibers[threadIdx.x];
  me.state = state;
  pipeops_switch_stack(&me.stack_pointer, scheduler);
}

void start() {
  (*body)();
  wait(kFinished);
}

std::vector<unsigned> in_order(unsigned count) {
  static std::mt19937 random(0);
  const char* const chosen = std::getenv("PIPEOPS_EMULATED_ORDER");
  const std::string_view order = chosen ? chosen : "shuffled";
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (order == "reverse") std::reverse(numbers.begin(), numbers.end());
  if (order == "shuffled") std::shuffle(numbers.begin(), numbers.end(), random);
  return numbers;
}

// Runs a warp until it reaches the barrier or the end. kReady means that its lanes disagree.
State run_warp(unsigned warp) {
  const std::vector<unsigned> lanes = in_order(kWarp);
  const Fiber* const mine = fibers + warp * kWarp;
  do {
    for (const unsigned lane : lanes) {
      threadIdx.x = warp * kWarp + lane;
      pipeops_switch_stack(&scheduler, mine[lane].stack_pointer);
    }
    if (std::any_of(mine, mine + kWarp,
                    [&](const Fiber& each) { return each.state != mine->state; }))
      return kReady;
  } while (mine->state == kAtShuffle);
  return mine->state;
}

cudaError_t run_block() {
  static const std::unique_ptr<void*[]> stacks(new void*[kMostThreads * kStackWords]);
  for (unsigned thread = 0; thread < blockDim.x; ++thread) {
    // Six registers to pop, then `start` as the return address, aligned as after a call.
    void** const top = &stacks[(thread + 1) * kStackWords];
    top[-2] = reinterpret_cast<void*>(start);
    fibers[thread] = {top - 8, kReady, {}, 0};
  }
  for (;;) {
    std::set<State> reached;
    for (const unsigned warp : in_order(blockDim.x / kWarp)) reached.insert(run_warp(warp));
    if (reached.size() > 1 || reached.count(kReady)) return kDivergence;
    if (reached.count(kFinished)) return cudaSuccess;
  }
}

}  // namespace

void barrier() { wait(kAtBarrier); }

uint64_t exchange(uint64_t bits, int lane) {
  Fiber& me = fibers[threadIdx.x];
  const unsigned slot = me.shuffles++ % 2;
  me.given[slot] = bits;
  wait(kAtShuffle);
  return fibers[threadIdx.x / kWarp * kWarp + lane].given[slot];
}

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const size_t bytes = config.dynamicSmemBytes;
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  if (gridDim.x == 0 || gridDim.x > cudaDevAttrMaxGridDimX || blockDim.x == 0 ||
      blockDim.x > kMostThreads || blockDim.x % kWarp || bytes > kSharedLimit) {
    return kBadLaunch;
  }
  body = &thread;
  unsigned char* const guard = pipeops_shared_memory + bytes;
  for (const unsigned block : in_order(gridDim.x)) {
    blockIdx.x = block;
    std::memset(pipeops_shared_memory, 0xff, bytes + kGuardBytes);
    ASAN_POISON_MEMORY_REGION(guard, sizeof pipeops_shared_memory - bytes);
    const cudaError_t status = run_block();
    ASAN_UNPOISON_MEMORY_REGION(guard, sizeof pipeops_shared_memory - bytes);
    if (status != cudaSuccess) return status;
    if (std::count(guard, guard + kGuardBytes, 0xff) != kGuardBytes) return kSharedOverrun;
  }
  return cudaSuccess;
}

}  // namespace emulation
