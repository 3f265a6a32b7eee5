// Checks the offsets of a scan, and turns them into a list of slots.
#include "include/fault.cl"
#include "include/read_integer.cl"
#include "scan/segment_bounds.cl"

// A lane takes one offset. `found` also learns whether a segment exceeds either of two lengths.
KERNEL check_offsets(ARRAY(const uchar, index), ARRAY(long, offsets), ARRAY(fault_t, found),
                     long count, long length, long long_segment, long longer_segment, int size,
                     int is_signed, int ticket) {
    OPEN(const uchar, index);
    OPEN(long, offsets);
    OPEN(fault_t, found);
    const long i = get_global_id(0);
    if (i >= count) return;
    const long own = offsets[i] = load_index(index, i, size, is_signed);
    const long before = i ? load_index(index, i - 1, size, is_signed) : 0;
    if (before < 0) return;  // an earlier lane has a fault
    if (own < before || (i == 0 && own != 0) || (i == count - 1 && own != length)) {
        report(found, ticket, i, before, own);
        return;
    }
    if (own - before > long_segment) atomic_or(&found->is_long, 1u);
    if (own - before > longer_segment) atomic_or(&found->is_longer, 1u);
}

// Where the host does not stop the kernels to come, bad offsets become a single segment. One
// work-group does that, since the fault may lie across a slow bus.
KERNEL repair_offsets(ARRAY(long, offsets), ARRAY(const fault_t, fault), long count, long length) {
    OPEN(long, offsets);
    OPEN(const fault_t, fault);
    for (long i = fault->ticket ? LANE : count; i < count; i += GROUP) offsets[i] = i ? length : 0;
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
