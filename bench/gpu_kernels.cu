// Hand-written kernels on cuRAND's Philox4x32-10: the ceiling for the generated ones.
// They call its block function directly, which spares them the bookkeeping of curand4's state.
#include <curand_kernel.h>

typedef unsigned long long u64;
constexpr unsigned BLOCK = 4096;  // values that the bootstrap gathers from at a time
constexpr unsigned STEPS = 252, TILE = 10;

__device__ inline uint4 philox(unsigned position, unsigned c1, unsigned c2, u64 seed) {
  return curand_Philox4x32_10({position, c1, c2, 0}, {(unsigned)seed, (unsigned)(seed >> 32)});
}

template <class T> __device__ inline T warp_sum(T x) {
  for (int gap = 16; gap; gap /= 2) x += __shfl_down_sync(0xffffffff, x, gap);
  return x;
}

__device__ inline bool inside(int x, int y) {
  return (long long)x * x - (1ll << 62) + (long long)y * y < 0;
}

// Each thread tries 2 * rounds points, with 32 bits for a coordinate.
extern "C" __global__ void pi(u64 seed, unsigned rounds, u64* total) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned hits = 0;
  for (unsigned k = 0; k < rounds; ++k) {
    const uint4 w = philox(k, 0, thread, seed);
    hits += inside(w.x, w.y) + inside(w.z, w.w);
  }
  hits = warp_sum(hits);
  if (threadIdx.x % 32 == 0) atomicAdd(total, (u64)hits);
}

// Each thread prices 2 * rounds paths in float64, and keeps the two moments that an error needs.
extern "C" __global__ void call(u64 seed, unsigned rounds, double* totals) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0, squares = 0;
  for (unsigned k = 0; k < rounds; ++k) {
    const uint4 w = philox(k, 0, thread, seed);
    const double2 z = _curand_box_muller_double(w.x, w.y, w.z, w.w);  // curand_normal2_double's
    const double a = fmax(100 * exp(0.03 + 0.2 * z.x) - 100, 0.0);
    const double b = fmax(100 * exp(0.03 + 0.2 * z.y) - 100, 0.0);
    sum += a + b;
    squares = fma(a, a, fma(b, b, squares));
  }
  sum = warp_sum(sum), squares = warp_sum(squares);
  if (threadIdx.x % 32 == 0) atomicAdd(totals, sum), atomicAdd(totals + 1, squares);
}

// Adds counts[block][resample] draws from each whole block of the data to totals[resample].
// blockIdx.x is the block, which sits in shared memory; each warp takes a resample at a time.
extern "C" __global__ void gather(u64 seed, const double* __restrict__ data,
                                  const unsigned* __restrict__ counts, unsigned resamples,
                                  double* totals) {
  __shared__ double values[BLOCK];
  for (unsigned k = threadIdx.x; k < BLOCK; k += blockDim.x)
    values[k] = data[blockIdx.x * BLOCK + k];
  __syncthreads();
  const unsigned lane = threadIdx.x % 32, warps = blockDim.x / 32;
  for (unsigned r = blockIdx.y * warps + threadIdx.x / 32; r < resamples; r += gridDim.y * warps) {
    const unsigned count = counts[blockIdx.x * resamples + r], rounds = count / 8;
    double sum = 0;
    for (unsigned k = lane; k < rounds; k += 32) {
      const uint4 w = philox(k, blockIdx.x, r, seed);
      const unsigned words[] = {w.x, w.y, w.z, w.w};
      for (const unsigned word : words) sum += values[word % BLOCK] + values[(word >> 16) % BLOCK];
    }
    if (lane < count % 8) sum += values[philox(rounds + lane, blockIdx.x, r, seed).x % BLOCK];
    sum = warp_sum(sum);
    if (lane == 0) atomicAdd(totals + r, sum);
  }
}

// Each thread prices `rounds` Asian calls, and takes two steps of a path from each block.
extern "C" __global__ void path(u64 seed, unsigned rounds, double* totals) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  const double drift = 0.03 / STEPS, sd = 0.2 / sqrt((double)STEPS);
  double sum = 0, squares = 0;
  for (unsigned k = 0; k < rounds; ++k) {
    double log_price = 0, prices = 0;
    for (unsigned step = 0; step < STEPS; step += 2) {
      const uint4 w = philox(step, k, thread, seed);
      const double2 z = _curand_box_muller_double(w.x, w.y, w.z, w.w);
      prices += exp(log_price += drift + sd * z.x);
      prices += exp(log_price += drift + sd * z.y);
    }
    const double y = fmax(100 * prices / STEPS - 100, 0.0);
    sum += y, squares = fma(y, y, squares);
  }
  sum = warp_sum(sum), squares = warp_sum(squares);
  if (threadIdx.x % 32 == 0) atomicAdd(totals, sum), atomicAdd(totals + 1, squares);
}

// The call at 100 strikes, TILE of them for each blockIdx.y. Here the moments are much of the
// work, so it keeps the four that mcxp keeps.
extern "C" __global__ void sweep(u64 seed, unsigned rounds, double* totals,
                                 const double* __restrict__ strikes) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.y * TILE;
  double sums[TILE][4] = {};
  for (unsigned k = 0; k < rounds; ++k) {
    const uint4 w = philox(k, 0, thread, seed);
    const double2 z = _curand_box_muller_double(w.x, w.y, w.z, w.w);
    const double prices[] = {100 * exp(0.03 + 0.2 * z.x), 100 * exp(0.03 + 0.2 * z.y)};
#pragma unroll
    for (unsigned p = 0; p < TILE; ++p)
      for (const double price : prices) {
        const double y = fmax(price - strikes[first + p], 0.0), square = y * y;
        sums[p][0] += y, sums[p][1] += square;
        sums[p][2] += square * y, sums[p][3] += square * square;
      }
  }
#pragma unroll
  for (unsigned k = 0; k < 4 * TILE; ++k) {
    const double sum = warp_sum(sums[k / 4][k % 4]);
    if (threadIdx.x % 32 == 0) atomicAdd(totals + 4 * first + k, sum);
  }
}
