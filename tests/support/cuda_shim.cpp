// Runs a grid of CUDA threads on one core. Each thread of a block has its own stack, and runs until
// it must wait for others. A warp goes as far as it can before the next one starts, and some
// launches run backwards, so a missing barrier changes the answer.

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstring>

constexpr int BLOCK = 256, WARP = 32, SHARED_BYTES = 64 << 10;
enum Waiting { NOTHING, WARP_BARRIER, BLOCK_BARRIER, NEXT_BLOCK };

struct Thread {
    jmp_buf resume;
    Waiting waiting;
    char stack[64 << 10];
};
static Thread threads[BLOCK];
static jmp_buf scheduler;
static void (*kernel)(void**), **arguments;
static unsigned long long offered[WARP];

namespace shim {
struct Index { unsigned x; } threadIdx, blockIdx;
unsigned long long exchanged[WARP];

static void wait_for(Waiting what) {
    threads[threadIdx.x].waiting = what;
    if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}
void __syncthreads() { wait_for(BLOCK_BARRIER); }
// Afterwards, `exchanged` holds what each lane of the warp offered.
void exchange(unsigned long long value) {
    offered[threadIdx.x % WARP] = value;
    wait_for(WARP_BARRIER);
}
double normcdf(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }
}
using namespace shim;

extern "C" {
double (*shim_normal_quantile)(double);
unsigned shim_cells[SHARED_BYTES / 4 + 1];
}

static void work() {
    for (wait_for(NEXT_BLOCK);; wait_for(NEXT_BLOCK)) kernel(arguments);
}

// Only the first switch to a stack uses a context, which costs a system call.
static void start_threads() {
    for (threadIdx.x = 0; threadIdx.x < BLOCK; threadIdx.x++) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = threads[threadIdx.x].stack;
        context.uc_stack.ss_size = sizeof threads[0].stack;
        makecontext(&context, work, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

__attribute__((noinline)) static void run(int thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(threads[thread].resume, 1);
}

// What some threads all wait for, or NOTHING if they disagree. On a card, that is undefined.
static Waiting agreed(int first, int count) {
    for (int at = first; at < first + count; at++)
        if (threads[at].waiting != threads[first].waiting) return NOTHING;
    return threads[first].waiting;
}

// It returns whether every barrier was reached by all its threads, and shared memory not overrun.
extern "C" bool shim_launch(void (*entry)(void**), void** values, unsigned grid, unsigned shared,
                            bool backwards) {
    if (!kernel) start_threads();
    kernel = entry, arguments = values;
    const int flip = backwards ? BLOCK - 1 : 0;
    for (unsigned block = 0; block < grid; block++) {
        blockIdx.x = backwards ? grid - 1 - block : block;
        memset(shim_cells, 77, shared + 4);
        do {
            for (int first = 0; first < BLOCK; first += WARP) {
                do {
                    for (int at = first; at < first + WARP; at++) run(at ^ flip);
                    memcpy(exchanged, offered, sizeof offered);
                } while (agreed((first ^ flip) & -WARP, WARP) == WARP_BARRIER);
            }
        } while (agreed(0, BLOCK) == BLOCK_BARRIER);
        if (agreed(0, BLOCK) != NEXT_BLOCK || shim_cells[shared / 4] != 0x4D4D4D4Du)
            return kernel = nullptr, false;
    }
    return true;
}
