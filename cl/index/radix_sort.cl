// A stable sort of `count` keys, which also gives their order: where each one was at the start.
// Each pass takes a histogram of one digit, least significant first, and moves the keys by it.
//
// DIGIT_BITS  that one pass of a radix sort sorts by

#define DIGITS (1 << DIGIT_BITS)
#define KEYS (32 / (int)sizeof(position_t))  // to a lane, in a tile
#define TILE (GROUP * KEYS)

INLINE int digit_of(position_t key, int shift) { return key >> shift & (DIGITS - 1); }

// For few keys, in one launch: a key's rank is the number of those that belong before it. A
// work-group ranks RANKED keys, each lane comparing one of them with a part of all the keys.
// The destinations up to `length` are then ranked too, which gives their `bounds` unless that
// is null.
#define RANKED (GROUP < 32 ? GROUP : 32)

KERNEL sort_by_rank(ARRAY(const position_t, keys), ARRAY(position_t, sorted),
                    ARRAY(position_t, order), ARRAY(long, bounds), int count, int length) {
    OPEN(const position_t, keys);
    OPEN(position_t, sorted);
    OPEN(position_t, order);
    OPEN(long, bounds);
    SHARED position_t others[TILE];
    SHARED int ranks[GROUP];
    const int task = GROUP_ID * RANKED + LANE % RANKED, part = LANE / RANKED * RANKED * KEYS;
    const int own = task < count ? task : 0;
    const position_t key = task < count ? keys[task] : task - count;

    int rank = 0;
    for (int origin = 0; origin < count; origin += TILE) {
        UNROLLED for (int k = 0; k < KEYS; k++) {
            const int i = k * GROUP + LANE;
            others[i] = origin + i < count ? keys[origin + i] : (position_t)-1;
        }
        SYNC();
        for (int first = part; first < min(part + RANKED * KEYS, count - origin); first += KEYS)
            UNROLLED for (int k = 0; k < KEYS; k++)
                rank += others[first + k] < key + (origin + first + k < own);
        SYNC();
    }
    ranks[LANE] = rank;
    SYNC();
    if (LANE >= RANKED) return;
    for (int i = LANE + RANKED; i < GROUP; i += RANKED) rank += ranks[i];
    if (task < count) {
        sorted[rank] = key;
        order[rank] = own;
    } else if (bounds_buffer && task - count <= length) {
        bounds[key] = rank;
    }
}

// Otherwise a radix sort, of two launches to a digit. A work-group has the same `share` of the keys
// in both, and `histogram` is (work-groups, DIGITS).
#define PARTS (GROUP < 16 ? GROUP : 16)

KERNEL count_digits(ARRAY(const position_t, keys), ARRAY(position_t, histogram),
                    long count, long share, int shift) {
    OPEN(const position_t, keys);
    OPEN(position_t, histogram);
    SHARED uint counts[DIGITS][GROUP];
    UNROLLED for (int digit = 0; digit < DIGITS; digit++) counts[digit][LANE] = 0;

    const long end = min(count, (GROUP_ID + 1) * share);
    for (long first = GROUP_ID * share + LANE; first < end; first += TILE) {
        position_t batch[KEYS];
        UNROLLED for (int k = 0; k < KEYS; k++) batch[k] = keys[min(first + k * GROUP, end - 1)];
        UNROLLED for (int k = 0; k < KEYS; k++)
            counts[digit_of(batch[k], shift)][LANE] += first + k * GROUP < end;
    }
    SYNC();
    // Each count of a row's first PARTS lanes gathers others, and then those are added up.
    for (int i = LANE; i < DIGITS * PARTS; i += GROUP) {
        local uint *part = &counts[i / PARTS][i % PARTS];
        uint total = 0;
        UNROLLED for (int k = 0; k < GROUP; k += PARTS) total += part[k];
        *part = total;
    }
    SYNC();
    for (int digit = LANE; digit < DIGITS; digit += GROUP) {
        uint total = 0;
        UNROLLED for (int k = 0; k < PARTS; k++) total += counts[digit][(k + digit) % PARTS];
        histogram[GROUP_ID * DIGITS + digit] = total;
    }
}

#define READERS (GROUP > DIGITS ? GROUP : DIGITS)
#define CENSUS_BATCH 16  // loads in flight

// Where this work-group's first key of each digit goes: after all keys of smaller digits, and after
// those of the same digit in earlier work-groups. `scratch` is 2 * READERS long.
INLINE void find_targets(global const position_t *histogram, local position_t *targets,
                         local position_t *scratch) {
    for (int reader = LANE; reader < READERS; reader += GROUP) {
        position_t all = 0, earlier = 0;
        const int size = get_num_groups(0) * DIGITS;
        for (int first = reader; first < size; first += READERS * CENSUS_BATCH) {
            UNROLLED for (int b = 0; b < CENSUS_BATCH; b++) {
                const int i = first + b * READERS;
                const position_t count = i < size ? histogram[i] : 0;
                all += count;
                earlier += i / DIGITS < GROUP_ID ? count : 0;
            }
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

// The arrays of a sort start where their buffers do, so a lane's keys are aligned.
INLINE void load_keys(global const position_t *first, int count, position_t *keys) {
    if (count >= KEYS) {
        const PACK_OF(position_t, uint8) pack = {*(global const uint8 *)first};
        UNROLLED for (int k = 0; k < KEYS; k++) keys[k] = pack.item[k];
    } else {
        UNROLLED for (int k = 0; k < KEYS; k++) keys[k] = k < count ? first[k] : 0;
    }
}

// Sorts each tile by one digit in local memory, so that keys leave in contiguous stretches.
// The first digit has no `old_order` yet.
KERNEL move_by_digit(ARRAY(const position_t, keys), ARRAY(const position_t, old_order),
                     ARRAY(const position_t, histogram), ARRAY(position_t, sorted),
                     ARRAY(position_t, order), long count, long share, int shift) {
    OPEN(const position_t, keys);
    OPEN(const position_t, old_order);
    OPEN(const position_t, histogram);
    OPEN(position_t, sorted);
    OPEN(position_t, order);
    SHARED position_t tile_keys[TILE + 2 * DIGITS], tile_order[TILE], targets[DIGITS];
    SHARED ushort ranks[SPACED(DIGITS * GROUP)], starts[DIGITS + 1];
    SHARED uint scratch[COUNT_SCRATCH];
#define RANK(digit) ranks[SPACED((digit) * GROUP + LANE)]
    find_targets(histogram, targets, tile_keys);

    const long end = min(count, (GROUP_ID + 1) * share);
    for (long origin = GROUP_ID * share; origin < end; origin += TILE) {
        const int size = min((long)TILE, end - origin), own = size - LANE * KEYS;
        const long first = origin + LANE * KEYS;
        position_t own_keys[KEYS], own_order[KEYS];
        load_keys(keys + first, own, own_keys);
        UNROLLED for (int k = 0; k < KEYS; k++) own_order[k] = first + k;
        if (shift) load_keys(old_order + first, own, own_order);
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
