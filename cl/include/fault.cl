// Where a check says what is wrong, for the host to find. It starts as zeros.

// The `ticket` tells which check failed. A bad `value` lies at `position`, after `before`.
// Good offsets leave word of how long their segments are.
typedef struct { uint ticket, unused, is_long, is_longer; long position, before, value; } fault_t;

// The first to come is kept. The rest only look, since CUDA's record lies across a slow bus.
INLINE void report(global fault_t *fault, uint ticket, long position, long before, long value) {
    if (read_atomically(&fault->ticket) || atomic_cmpxchg(&fault->ticket, 0u, ticket)) return;
    fault->position = position, fault->before = before, fault->value = value;
}
