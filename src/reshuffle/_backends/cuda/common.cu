// Shared by every kernel. There are no headers, barriers or warp operations, so NVRTC needs
// no toolkit and a C++ compiler can run the same source one thread at a time.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;

// A C-contiguous array arrives as its pointer and then its shape.
#define ARRAY1(type, name) type* name, i64 name##_0
#define ARRAY2(type, name) ARRAY1(type, name), i64 name##_1
#define ARRAY3(type, name) ARRAY2(type, name), i64 name##_2
#define ARRAY4(type, name) ARRAY3(type, name), i64 name##_3

// Each of `rows` resamples has `lanes` threads.
#define KERNEL(name, ...) extern "C" __global__ void name(i64 rows, i64 lanes, __VA_ARGS__)
#define THREAD                                                      \
    const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x; \
    if (thread >= rows * lanes) return
// Neighbouring threads share a resample, for kernels that read or write along one...
#define ALONG_ROWS THREAD; const i64 row = thread / lanes, lane = thread % lanes
// ...or share a lane, for kernels whose resamples all read the same data.
#define ACROSS_ROWS THREAD; const i64 row = thread % rows, lane = thread / rows

__device__ inline i64 lesser(i64 a, i64 b) { return a < b ? a : b; }

KERNEL(add_parts, ARRAY2(const double, parts), ARRAY1(double, out)) {
    THREAD;
    double sum = 0;
    for (i64 part = 0; part < parts_0; part++) sum += parts[part * parts_1 + thread];
    out[thread] = sum;
}
