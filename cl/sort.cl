// A stable sort of `count` keys, which also gives their order: where each one was at the start.

#define DIGIT_BITS 4
#define DIGITS (1 << DIGIT_BITS)
#define KEYS (32 / (int)sizeof(position_t))  // to a lane, in a tile
#define TILE (GROUP * KEYS)

INLINE int digit_of(position_t key, int shift) { return key >> shift & (DIGITS - 1); }

// For few keys, in one launch: each lane counts the keys that belong before its own.
KERNEL sort_by_rank(ARRAY(const position_t, keys), ARRAY(position_t, sorted),
                    ARRAY(position_t, order), int count) {
    OPEN(const position_t, keys);
    OPEN(position_t, sorted);
    OPEN(position_t, order);
    const int own = GROUP_ID * GROUP + LANE;
    if (own >= count) return;
    const position_t key = keys[own];
    int rank = 0;
    for (int i = 0; i < count; i++) rank += keys[i] < key + (i < own);
    sorted[rank] = key;
    order[rank] = own;
}

// Otherwise a radix sort, of two launches to a digit. A work-group has the same `share` of the keys
// in both, and `census` is (work-groups, DIGITS).
KERNEL count_digits(ARRAY(const position_t, keys), ARRAY(position_t, census),
                    long count, long share, int shift) {
    OPEN(const position_t, keys);
    OPEN(position_t, census);
    local uint counts[DIGITS][GROUP];
    UNROLLED for (int digit = 0; digit < DIGITS; digit++) counts[digit][LANE] = 0;

    const long end = min(count, (GROUP_ID + 1) * share);
    for (long first = GROUP_ID * share + LANE; first < end; first += TILE) {
        position_t batch[KEYS];
        UNROLLED for (int k = 0; k < KEYS; k++) batch[k] = keys[min(first + k * GROUP, end - 1)];
        UNROLLED for (int k = 0; k < KEYS; k++)
            counts[digit_of(batch[k], shift)][LANE] += first + k * GROUP < end;
    }
    SYNC();
    for (int digit = LANE; digit < DIGITS; digit += GROUP) {
        uint total = 0;
        for (int lane = 0; lane < GROUP; lane++) total += counts[digit][(lane + digit) % GROUP];
        census[GROUP_ID * DIGITS + digit] = total;
    }
}

#define READERS (GROUP > DIGITS ? GROUP : DIGITS)

// Where this work-group's first key of each digit goes: after all keys of smaller digits, and after
// those of the same digit in earlier work-groups. `scratch` is 2 * READERS long.
INLINE void find_targets(global const position_t *census, local position_t *targets,
                         local position_t *scratch) {
    for (int reader = LANE; reader < READERS; reader += GROUP) {
        position_t all = 0, earlier = 0;
        for (int i = reader; i < (int)get_num_groups(0) * DIGITS; i += READERS) {
            all += census[i];
            earlier += i / DIGITS < GROUP_ID ? census[i] : 0;
        }
        scratch[reader] = all;
        scratch[READERS + reader] = earlier;
    }
    SYNC();
    for (int digit = LANE; digit < DIGITS; digit += GROUP) {
        for (int reader = digit + DIGITS; reader < READERS; reader += DIGITS) {
            scratch[digit] += scratch[reader];
            scratch[READERS + digit] += scratch[READERS + reader];
        }
    }
    SYNC();
    for (int digit = LANE; digit < DIGITS; digit += GROUP) {
        position_t target = scratch[READERS + digit];
        for (int smaller = 0; smaller < digit; smaller++) target += scratch[smaller];
        targets[digit] = target;
    }
}

// Sorts each tile by one digit in local memory, so that keys leave in contiguous stretches.
// The first digit has no `old_order` yet.
KERNEL move_by_digit(ARRAY(const position_t, keys), ARRAY(const position_t, old_order),
                     ARRAY(const position_t, census), ARRAY(position_t, sorted),
                     ARRAY(position_t, order), long count, long share, int shift) {
    OPEN(const position_t, keys);
    OPEN(const position_t, old_order);
    OPEN(const position_t, census);
    OPEN(position_t, sorted);
    OPEN(position_t, order);
    local position_t tile_keys[TILE + 2 * DIGITS], tile_order[TILE], targets[DIGITS];
    local ushort ranks[SPACED(DIGITS * GROUP)], starts[DIGITS + 1];
    local uint scratch[COUNT_SCRATCH];
#define RANK(digit) ranks[SPACED((digit) * GROUP + LANE)]
    find_targets(census, targets, tile_keys);

    const long end = min(count, (GROUP_ID + 1) * share);
    for (long origin = GROUP_ID * share; origin < end; origin += TILE) {
        const int size = min((long)TILE, end - origin), own = size - LANE * KEYS;
        position_t own_keys[KEYS], own_order[KEYS];
        UNROLLED for (int k = 0; k < KEYS; k++) {
            const long i = origin + min(LANE * KEYS + k, size - 1);
            own_keys[k] = keys[i];
            own_order[k] = shift ? old_order[i] : i;
        }
        UNROLLED for (int digit = 0; digit < DIGITS; digit++) RANK(digit) = 0;
        UNROLLED for (int k = 0; k < KEYS; k++) RANK(digit_of(own_keys[k], shift)) += k < own;
        SYNC();

        // The counts, read by digit and then by lane, become ranks in the tile.
        local ushort *stretch = ranks + SPACED(LANE * DIGITS);
        uint sum = 0, total;
        UNROLLED for (int k = 0; k < DIGITS; k++) sum += stretch[k];
        sum = count_before(sum, scratch, &total);
        UNROLLED for (int k = 0; k < DIGITS; k++) {
            const uint next = sum + stretch[k];
            stretch[k] = sum;
            if ((LANE * DIGITS + k) % GROUP == 0) starts[(LANE * DIGITS + k) / GROUP] = sum;
            sum = next;
        }
        if (LANE == 0) starts[DIGITS] = total;
        SYNC();

        UNROLLED for (int k = 0; k < KEYS; k++) {
            if (k >= own) break;
            const int rank = RANK(digit_of(own_keys[k], shift))++;
            tile_keys[rank] = own_keys[k];
            tile_order[rank] = own_order[k];
        }
        SYNC();

        UNROLLED for (int k = 0; k < KEYS; k++) {
            const int rank = k * GROUP + LANE;
            if (rank >= size) break;
            const int digit = digit_of(tile_keys[rank], shift);
            const position_t target = targets[digit] + (rank - starts[digit]);
            sorted[target] = tile_keys[rank];
            order[target] = tile_order[rank];
        }
        SYNC();
        for (int digit = LANE; digit < DIGITS; digit += GROUP)
            targets[digit] += starts[digit + 1] - starts[digit];
    }
}
