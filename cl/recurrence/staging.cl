// Each lane of generic_scan.cl has one run, whose numbers wait in local memory, on a stage.
//
// STEPS     the longest run: a power of two, or if CONSTANT a multiple of 4 (of 8, for the gradient
//           of a product). Missing steps hold zeros
// WIDE      a stage holds real_t, since some operand is float64. Otherwise it holds float
// NARROW    if not 0, this is `inner`, which is so small that lanes move each other's runs
// PACK      the numbers that they then move at once: 4 if every run is aligned to so many, else 1
#include "recurrence/scans.cl"

// Unrolled any further, a run's values would take too many registers.
#if UNROLL && FLOAT64
#define EIGHT_AT_ONCE _Pragma("unroll 8")
#else
#define EIGHT_AT_ONCE ROLLED
#endif
#define EACH_STEP(k) EIGHT_AT_ONCE for (int k = 0; k < STEPS; k++)

// Each load or store of a dtype that is not constant is much code, and where float64 is computed
// with integers, memory is not what sets the pace.
#define HASTY (CONSTANT && FLOAT64)
#if HASTY
#define MOVING_ALL UNROLLED
#define MOVING_SOME EIGHT_AT_ONCE
#else
#define MOVING_ALL ROLLED
#define MOVING_SOME ROLLED
#endif

#if WIDE
typedef real_t staged_t;
#define decode_staged decode_real
#define encode_staged encode_real
#define from_staged
#define to_staged
#else
typedef float staged_t;
#define decode_staged decode_float
#define encode_staged encode_float
#define from_staged real_from_float
#define to_staged real_to_float
#endif

// The odd pitch spreads the lanes over the banks.
#define STAGE_SIZE (PARTS * GROUP * (STEPS + 1))
#define STAGED(stage, lane, k, part) (stage)[((part) * GROUP + (lane)) * (STEPS + 1) + (k)]

INLINE number_t get_staged(local const staged_t *stage, int lane, int k) {
    return NEW(number_t){
        from_staged(STAGED(stage, lane, k, 0)),
        PARTS == 2 ? from_staged(STAGED(stage, lane, k, 1)) : REAL(0),
    };
}

INLINE void set_staged(local staged_t *stage, int k, number_t x) {
    STAGED(stage, LANE, k, 0) = to_staged(x.re);
    if (PARTS == 2) STAGED(stage, LANE, k, 1) = to_staged(x.im);
}

// The steps of a run in memory.
typedef struct { index_t at, stride; int count; } stretch_t;

// What a lane tells the others of its stretch.
typedef struct __attribute__((aligned(2 * sizeof(index_t)))) { index_t at, count; } notice_t;

// It also keeps the stages from being used too early or too late. Every lane must call it.
INLINE void give_notice(stretch_t own, local notice_t *notices) {
    if (!NARROW) return;
    SYNC();
    notices[LANE] = NEW(notice_t){own.at, own.count};
    SYNC();
}

// Steps of some lane's run, from `k`. The lowest lies `at`.
typedef struct { index_t at; int lane, k; flag_t is_staged, exists; } move_t;

#define MOVES (STEPS / PACK)
#define FEW_MOVES (MOVES <= 8 ? MOVES : MOVES % 8 ? 4 : 8)
#define MOVES_AT_ONCE (!HASTY ? FEW_MOVES : MOVES <= 16 ? MOVES : MOVES / 2)
#define MOST_MOVES (HASTY ? STEPS : 8)

// If the lanes `share` the work, they have given notice. As a rule, each then keeps its step.
INLINE move_t nth_move(stretch_t own, local const notice_t *notices, bool shares, int i) {
    if (!shares) return NEW(move_t){own.at + i * own.stride, LANE, i, true, i < own.count};
    const uint width = NARROW + !NARROW;
    const bool is_regular = GROUP % (width * MOVES) == 0;
    const uint nth = is_regular ? LANE : i * GROUP + LANE;
    const int k = nth / width % MOVES * PACK;
    const int lane = nth / (width * MOVES) * width + nth % width +
        (is_regular ? i * (GROUP / MOVES) : 0);
    const bool is_staged = GROUP % width == 0 || lane < GROUP;
    const notice_t notice = notices[is_staged ? lane : 0];
    const index_t at = notice.at + (own.stride < 0 ? k + PACK - 1 : k) * own.stride;
    return NEW(move_t){at, lane, k, is_staged, is_staged & (k < notice.count)};
}

typedef ulong4 pack_t;
#define NTH_ITEM(pack, j) \
    ((j) == 0 ? (pack).x : (j) == 1 ? (pack).y : (j) == 2 ? (pack).z : (pack).w)

INLINE pack_t load_pack(global const uchar *at, int size, int count) {
    return count == 1  ? (pack_t)load_bits(at, size)
           : size == 4 ? convert_ulong4(*(global const uint4 *)at)
           : size == 2 ? convert_ulong4(*(global const ushort4 *)at)
                       : *(global const ulong4 *)at;
}

INLINE void store_pack(global uchar *at, int size, int count, pack_t items) {
    if (count == 1) store_bits(at, size, items.x);
    else if (size == 4) *(global uint4 *)at = convert_uint4(items);
    else if (size == 2) *(global ushort4 *)at = convert_ushort4(items);
    else *(global ulong4 *)at = items;
}

#define MOVED(move, j, part) \
    STAGED(stage, (move).lane, (move).k + (own.stride < 0 ? count - 1 - (j) : (j)), part)

INLINE void load_moves(local staged_t *stage, global const uchar *array, dtype_t type,
                       stretch_t own,
                       local const notice_t *notices, bool shares, int first, int moves) {
    const int count = shares ? PACK : 1;
    UNROLLED for (int part = 0; part < PARTS; part++) {
        pack_t packs[MOST_MOVES];
        UNROLLED for (int i = 0; i < MOST_MOVES; i++) {
            if (i >= moves) continue;
            const move_t move = nth_move(own, notices, shares, first + i);
            packs[i] = 0;
            if (move.exists)
                packs[i] = load_pack(array + ((long)move.at * PARTS + part) * type.size, type.size,
                                     count);
        }
        UNROLLED for (int i = 0; i < MOST_MOVES; i++) {
            if (i >= moves) continue;
            const move_t move = nth_move(own, notices, shares, first + i);
            UNROLLED for (int j = 0; j < PACK; j++)
                if (move.is_staged && j < count)
                    MOVED(move, j, part) = decode_staged(NTH_ITEM(packs[i], j), type);
        }
    }
}

// If the lanes share the work, they need a barrier afterwards.
INLINE void stage_in(local staged_t *stage, global const uchar *array, dtype_t type, stretch_t own,
                     local const notice_t *notices, bool shares, bool is_full) {
    if (is_full) {
        load_moves(stage, array, type, NEW(stretch_t){own.at, own.stride, STEPS}, notices, false, 0,
                   STEPS);
        return;
    }
    ROLLED for (int first = 0; first < (shares ? MOVES : STEPS); first += MOVES_AT_ONCE)
        load_moves(stage, array, type, own, notices, shares, first, MOVES_AT_ONCE);
}

// A lane's own run, in its registers.
INLINE void hold(staged_t *held, global const uchar *array, dtype_t type, stretch_t own) {
    MOVING_ALL for (int i = 0; i < PARTS * STEPS; i++) {
        const long at = (long)(own.at + i / PARTS * own.stride) * PARTS + i % PARTS;
        const bool exists = i / PARTS < own.count;
        held[i] = decode_staged(exists ? load_bits(array + at * type.size, type.size) : 0, type);
    }
}

INLINE number_t get_held(const staged_t *held, int k) {
    return NEW(number_t){from_staged(held[k * PARTS]), from_staged(held[k * PARTS + PARTS - 1])};
}

INLINE void store_moves(local const staged_t *stage, global uchar *array, dtype_t type,
                        stretch_t own,
                        local const notice_t *notices) {
    const int count = PACK;
    MOVING_SOME for (int i = 0; i < MOVES; i++) {
        const move_t move = nth_move(own, notices, NARROW, i);
        UNROLLED for (int part = 0; part < PARTS; part++) {
            ulong items[4] = {0};
            UNROLLED for (int j = 0; j < PACK; j++)
                if (move.is_staged) items[j] = encode_staged(MOVED(move, j, part), type);
            if (move.exists)
                store_pack(array + ((long)move.at * PARTS + part) * type.size, type.size, count,
                           make_ulong4(items[0], items[1], items[2], items[3]));
        }
    }
}

// After notice has been given.
INLINE void stage_out(local const staged_t *stage, global uchar *array, dtype_t type, stretch_t own,
                      local const notice_t *notices) {
    if (HASTY && !NARROW && own.count == STEPS)
        store_moves(stage, array, type, NEW(stretch_t){own.at, own.stride, STEPS}, notices);
    else store_moves(stage, array, type, own, notices);
}
