// What OpenCL spells in its own way. cuda.cl has the same names.
//
// Kernels keep clear of these faults of drivers, which `make test-drivers` shows:
// - Rusticl misplaces the fields of a struct with padding, in an array or where one is 16 bits.
// - It gets `<` and `>` wrong between an int and a long that it knows to be a constant.
// - It can crash on the initialiser of a union whose first member is not its largest, and on a
//   `do` loop that is ROLLED.
// - PoCL 7 loses a conditional store after the last barrier of a loop that lanes can `continue`.
// - PoCL adds barriers to a loop that all lanes take alike, and under a condition it then copies
//   all the code that follows. A few such loops take it minutes, unless they depend on ANY_LANE.

#pragma OPENCL FP_CONTRACT OFF

#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define SHARED local  // declares local memory, where `local` only points at it
#define NEW(type) (type)  // before the fields of a struct, in braces
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define SYNC_GLOBAL() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

// OpenCL 1.2 has no atomic load. NVIDIA's compiler makes PTX, in which a volatile one is that.
#if MAKES_PTX
#define read_atomically(at) (*(volatile global uint *)(at))
#else
#define read_atomically(at) atomic_or(at, 0u)
#endif

#define make_ulong2(x, y) (ulong2)(x, y)
#define make_ulong4(x, y, z, w) (ulong4)(x, y, z, w)

#define load_half(bits) vload_half(0, (const private half *)(bits))
#define store_half(x, bits) vstore_half_rte(x, 0, (private half *)(bits))
