// Checks the offsets of a scan, and turns them into a list of slots.
#include "include/fault.cl"
#include "include/read_integer.cl"
#include "scan/segment_bounds.cl"

// Where the host does not stop the kernels to come, bad offsets become a single segment.
INLINE void repair(global long *offsets, long count, long length, bool is_bad) {
    for (long i = is_bad ? LANE : count; i < count; i += GROUP) offsets[i] = i ? length : 0;
}

// `found` also learns whether a segment exceeds either of two lengths. A work-group that is alone
// sees every fault, so it `repairs` them too.
KERNEL check_offsets(ARRAY(const uchar, index), ARRAY(long, offsets), ARRAY(fault_t, found),
                     long count, long length, long long_segment, long longer_segment, int size,
                     int is_signed, int ticket, int repairs) {
    OPEN(const uchar, index);
    OPEN(long, offsets);
    OPEN(fault_t, found);
    SHARED uint is_bad;
    if (LANE == 0) is_bad = false;
    SYNC();
    for (long i = get_global_id(0); i < count; i += get_global_size(0)) {
        const long own = offsets[i] = load_index(index, i, size, is_signed);
        const long before = i ? load_index(index, i - 1, size, is_signed) : 0;
        if (before < 0) continue;  // an earlier offset has a fault
        if (own < before || (i == 0 && own != 0) || (i == count - 1 && own != length)) {
            report(found, ticket, i, before, own);
            atomic_or(&is_bad, 1u);
            continue;
        }
        if (own - before > long_segment) atomic_or(&found->is_long, 1u);
        if (own - before > longer_segment) atomic_or(&found->is_longer, 1u);
    }
    SYNC();
    repair(offsets, count, length, repairs && is_bad);
}

// In one work-group, since the fault may lie across a slow bus.
KERNEL repair_offsets(ARRAY(long, offsets), ARRAY(const fault_t, fault), long count, long length) {
    OPEN(long, offsets);
    OPEN(const fault_t, fault);
    repair(offsets, count, length, fault->ticket);
}

KERNEL list_slots(ARRAY(const long, offsets), ARRAY(directory_t, directory), long entries,
                  long segments, long length, int reverse) {
    OPEN(const long, offsets);
    OPEN(directory_t, directory);
    const bounds_t bounds = {offsets, segments, length, reverse};
    const long i = get_global_id(0);
    if (i >= entries) return;
    directory_t entry = {0, segments_before(bounds, i * 32, true)};
    for (long s = entry.earlier; s < segments && first_slot(bounds, s) / 32 == i; s++)
        entry.begins |= 1u << first_slot(bounds, s) % 32;
    directory[i] = entry;
}
