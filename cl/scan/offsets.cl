// Checks the offsets of a scan, and turns them into a list of slots.
#include "include/read_integer.cl"
#include "scan/segment_bounds.cl"

// A lane takes one offset. The `status` starts as 0. It becomes 1 or 2 if a segment exceeds that
// many of the two given lengths, and 3 if the offsets are wrong.
KERNEL check_offsets(ARRAY(const uchar, index), ARRAY(long, offsets), ARRAY(uint, status),
                     long count, long length, long long_segment, long longer_segment, int size,
                     int is_signed) {
    OPEN(const uchar, index);
    OPEN(long, offsets);
    OPEN(uint, status);
    const long i = get_global_id(0);
    if (i >= count) return;
    const long own = offsets[i] = load_index(index, i, size, is_signed);
    const long before = i ? load_index(index, i - 1, size, is_signed) : 0;
    const bool is_bad = before < 0 || own < before || (i == 0 && own != 0) ||
                        (i == count - 1 && own != length);
    const uint found = is_bad ? 3 : (own - before > long_segment) + (own - before > longer_segment);
    if (found) atomic_max(status, found);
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
