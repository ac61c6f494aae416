// Shared by every kernel. There are no headers, which would take NVRTC longer than the kernels do.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;

// A C-contiguous array arrives as its pointer and then its shape.
#define ARRAY1(type, name) type* name, i64 name##_0
#define ARRAY2(type, name) ARRAY1(type, name), i64 name##_1
#define ARRAY3(type, name) ARRAY2(type, name), i64 name##_2
#define ARRAY4(type, name) ARRAY3(type, name), i64 name##_3

#define WARP 32
#define BLOCK 256
#define ALL_LANES 0xFFFFFFFFu
#define INFINITE __longlong_as_double(0x7FF0000000000000LL)

// Each of `rows` tasks, which are usually resamples, has `lanes` threads.
#define KERNEL(name, ...) extern "C" __global__ void name(i64 rows, i64 lanes, __VA_ARGS__)
#define THREAD                                                \
    const i64 thread = (i64)blockIdx.x * BLOCK + threadIdx.x; \
    if (thread >= rows * lanes) return
// Neighbouring threads share a task, for kernels that read or write along a resample...
#define ALONG_ROWS THREAD; const i64 row = thread / lanes, lane = thread % lanes
// ...or share a lane, for kernels whose resamples all read the same data...
#define ACROSS_ROWS THREAD; const i64 row = thread % rows, lane = thread / rows
// ...or share a task and work together.
#define TEAMS ALONG_ROWS; const Team team = {(int)lanes, (int)lane}

__device__ inline i64 lesser(i64 a, i64 b) { return a < b ? a : b; }
__device__ inline i64 greater(i64 a, i64 b) { return a > b ? a : b; }

struct Sum {
    template <typename T> __device__ T operator()(T a, T b) const { return a + b; }
};
// NaN wins, as in NumPy.
struct Maximum {
    template <typename T> __device__ T operator()(T a, T b) const { return a > b || a != a ? a : b; }
};

// One thread, a warp or a block. All its lanes must make each of these calls together.
struct Team {
    int size, lane;

    __device__ void sync() const {
        if (size == BLOCK) __syncthreads();
        if (size == WARP) __syncwarp();
    }

    // The values of the lanes up to this one, combined; and in `whole`, those of all the lanes.
    template <typename T, typename Combine>
    __device__ T scan(T value, Combine combine, T& whole) const {
        if (size == 1) return whole = value;
        for (int reach = 1; reach < WARP; reach *= 2) {
            const T before = __shfl_up_sync(ALL_LANES, value, reach);
            if (lane % WARP >= reach) value = combine(before, value);
        }
        whole = __shfl_sync(ALL_LANES, value, WARP - 1);
        if (size == WARP) return value;
        __shared__ T of_warps[BLOCK / WARP];
        __syncthreads();  // The last call may still be reading them.
        if (lane % WARP == 0) of_warps[lane / WARP] = whole;
        __syncthreads();
        whole = of_warps[0];
        for (int warp = 1; warp < BLOCK / WARP; warp++) {
            if (warp == lane / WARP) value = combine(whole, value);
            whole = combine(whole, of_warps[warp]);
        }
        return value;
    }

    template <typename T, typename Combine> __device__ T reduce(T value, Combine combine) const {
        T whole;
        scan(value, combine, whole);
        return whole;
    }

    // A bit for each lane whose flag is set. Not for a block.
    __device__ u32 ballot(bool flag) const { return size == 1 ? flag : __ballot_sync(ALL_LANES, flag); }
};

// The last of 0 to `count` whose key is at most `value`. Keys ascend, and the first is never over.
template <typename Key> __device__ inline i64 last_within(i64 count, i64 value, Key key) {
    i64 low = 0;
    for (i64 high = count; low < high;) {
        const i64 middle = (low + high + 1) / 2;
        if (key(middle) <= value) low = middle; else high = middle - 1;
    }
    return low;
}

// The stratum that holds a row; or, past the last row, their number.
__device__ inline i64 stratum_of(const i64* bounds, i64 strata, i64 row) {
    return last_within(strata, row, [&](i64 stratum) { return bounds[stratum]; });
}

// A row of an index matrix. Given `rows`, its entries and columns are places that stand for those.
struct Indices {
    int* out;
    const int* rows;

    __device__ void set(i64 slot, i64 drawn) const {
        if (rows) out[rows[slot]] = rows[drawn]; else out[slot] = (int)drawn;
    }
};
#define INDICES(resample) const Indices indices = {out + (resample) * out_1, order_0 ? order : nullptr}
