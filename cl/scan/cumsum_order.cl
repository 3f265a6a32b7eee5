// The fixed order of a cumulative sum. A lane scans a run of 8 positions. Runs are chained in 16s
// (level 1), those blocks in 16s (level 2), those in 32s (level 3), and those without limit
// (level 4).
#include "include/reduce_op.cl"

#define MAPS 16
#define TOP_MAPS 32
#define BLOCK_1 (8 * MAPS)
#define BLOCK_2 (BLOCK_1 * MAPS)
#define BLOCK_3 (BLOCK_2 * TOP_MAPS)

// What came before a run, at each level.
typedef struct { wide_t c1, c2, c3, c4; } carries_t;

INLINE result_t finish(carries_t before, wide_t own, bool has_level_4) {
    const wide_t below = add(before.c3, add(before.c2, add(before.c1, own)));
    return narrow(has_level_4 ? add(before.c4, below) : below);
}
