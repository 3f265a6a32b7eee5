// As much of OpenCL C as the kernels use, in CUDA C++. opencl.cl has the names that neither has.
//
// Two differences are left for kernels to avoid: a shift by the type's width or more gives zero
// here, and `(type)(x, y)` compiles, to the comma operator.

#undef __global__  // whose own text has the word that is defined away below
#if RESIDENT_LANES  // that a program wants on each unit, at the cost of registers
#define BOUNDS __launch_bounds__(GROUP, RESIDENT_LANES / GROUP)
#else
#define BOUNDS __launch_bounds__(GROUP)
#endif
#define KERNEL extern "C" __attribute__((__global__)) BOUNDS void
#define SHARED __shared__
#define NEW(type) type
#define SYNC() __syncthreads()
#define SYNC_GLOBAL SYNC
#define global
#define local

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define LONG_MAX 0x7FFFFFFFFFFFFFFFL
#define INFINITY as_float(0x7F800000)

#define get_local_id(axis) threadIdx.x
#define get_group_id(axis) ((ulong)blockIdx.x)
#define get_num_groups(axis) ((ulong)gridDim.x)
#define get_global_id(axis) (get_group_id(axis) * GROUP + threadIdx.x)
#define get_global_size(axis) (get_num_groups(axis) * GROUP)

#define atomic_add atomicAdd
#define atomic_or atomicOr
#define atomic_max(at, value) atomicMax(at, (uint)(value))
#define atomic_inc(at) atomicAdd(at, 1u)
#define atomic_cmpxchg atomicCAS
#define read_atomically(at) (*(volatile uint *)(at))  // which PTX defines as a relaxed load

namespace cl {

// CUDA's own vectors cannot be made from a scalar, and end at four items.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) vector {
    vector<T, N / 2> low, high;
    vector() = default;
    vector(T all) : low(all), high(all) {}
};

template <class T> struct alignas(2 * sizeof(T)) vector<T, 2> {
    T x, y;
    vector() = default;
    vector(T all) : x(all), y(all) {}
    vector(T x, T y) : x(x), y(y) {}
};

template <class T> struct alignas(sizeof(T) < 4 ? 8 : 16) vector<T, 4> {
    T x, y, z, w;
    vector() = default;
    vector(T all) : x(all), y(all), z(all), w(all) {}
    vector(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
};

template <class T, int N> using of = vector<T, N>;
typedef of<ushort, 4> ushort4;
typedef of<uint, 4> uint4;
typedef of<uint, 8> uint8;
typedef of<uint, 16> uint16;
typedef of<ulong, 2> ulong2;
typedef of<ulong, 4> ulong4;

template <class To, class T> of<To, 4> convert(of<T, 4> v) { return of<To, 4>(v.x, v.y, v.z, v.w); }

template <class A, class B> auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }

}  // namespace cl

#define ushort4 cl::ushort4
#define uint4 cl::uint4
#define uint8 cl::uint8
#define uint16 cl::uint16
#define ulong2 cl::ulong2
#define ulong4 cl::ulong4
#define make_ulong2 ulong2
#define make_ulong4 ulong4
#define convert_ushort4 cl::convert<ushort>
#define convert_uint4 cl::convert<uint>
#define convert_ulong4 cl::convert<ulong>

#define min cl::min
#define max cl::max
#define clamp(x, low, high) min(max(x, low), high)
#define abs(x) ((x) < 0 ? -(ulong)(x) : (ulong)(x))
#define abs_diff(a, b) (max(a, b) - min(a, b))
#define upsample(high, low) ((ulong)(uint)(high) << 32 | (uint)(low))
#define popcount(x) ((uint)__popc(x))

inline uint clz(uint x) { return __clz(x); }
inline ulong clz(ulong x) { return __clzll(x); }
inline uint mul_hi(uint a, uint b) { return __umulhi(a, b); }
inline ulong mul_hi(ulong a, ulong b) { return __umul64hi(a, b); }

#define as_float __uint_as_float
#define as_uint __float_as_uint
#define as_double __longlong_as_double
#define as_ulong(x) ((ulong)__double_as_longlong(x))

inline float load_half(const ushort *bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(*bits));
    return x;
}

inline void store_half(float x, ushort *bits) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*bits) : "f"(x));
}
