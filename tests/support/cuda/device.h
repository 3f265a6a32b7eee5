// CUDA's built-ins for a host compiler. driver.cpp runs a block's lanes in turn, between barriers.

typedef unsigned long size_t;
struct Place { unsigned x; };
extern "C" Place threadIdx, blockIdx, gridDim;
extern "C" void __syncthreads();

#define __shared__ static
#define __launch_bounds__(...)
#define fma __builtin_fma
#define fabs __builtin_fabs
#define __popc __builtin_popcount
#define __clz(x) ((x) ? __builtin_clz(x) : 32)
#define __clzll(x) ((x) ? __builtin_clzl(x) : 64)
#define __umulhi(a, b) ((unsigned long)(a) * (b) >> 32)
#define __umul64hi(a, b) ((unsigned __int128)(a) * (b) >> 64)
#define atomicOr(at, x) __sync_fetch_and_or(at, x)
#define atomicAdd(at, x) __sync_fetch_and_add(at, x)
#define atomicCAS(at, old, x) __sync_val_compare_and_swap(at, old, x)

inline void atomicMax(unsigned *at, unsigned x) { *at = x > *at ? x : *at; }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long x) { return __builtin_bit_cast(double, x); }
inline long __double_as_longlong(double x) { return __builtin_bit_cast(long, x); }

struct Function { void (*run)(void **); int count, sizes[144]; };

template <auto kernel, class... Argument> constexpr Function describe(void (*)(Argument...)) {
    struct InOrder { InOrder(Argument... each) { kernel(each...); } };
    return {[](void **at) { InOrder{*(Argument *)*at++...}; }, sizeof...(Argument),
            {sizeof(Argument)...}};
}
