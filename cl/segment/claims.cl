// Atomics on one address take turns. So a work-group first combines in local memory what goes to the
// target that claims each of its GROUP slots, which a frequent target is likely to be.

#define UNCLAIMED 0xFFFFFFFFu

// Whether `target` has the slot `target % GROUP`. The `owners` start UNCLAIMED.
INLINE bool claims(local uint *owners, index_t target) {
    if (sizeof(index_t) > 4 && (ulong)target >= UNCLAIMED) return false;
    const uint owner = atomic_cmpxchg(owners + (uint)target % GROUP, UNCLAIMED, (uint)target);
    return owner == UNCLAIMED || owner == (uint)target;
}
