// Gathers, weighs and reduces rows. A lane takes one piece, for one pack of columns. A launch for
// the later pieces leaves `partials`, (slots, inner), which that for the first pieces then merges.
// A last one takes the float64 sums that are not finite again, as one piece.
//
// row_t  a position among `rows`
// BATCH  rows that a lane loads before it adds any
#include "segment/pooling.cl"
#include "segment/pieces.cl"

enum { FIRST, LATER, AGAIN };

#define IS_SUM (MODE == SUM || MODE == TIED)
#define WORDS (MODE == LEAD ? 2 : 1)

// The bits of a sum, or the largest key and how many have it. Zero bits change neither, and stand
// for what is left out: compilers put off a load whose only use is under a condition.
typedef struct { ulong bits, ties; } cell_t;

INLINE cell_t merge(cell_t a, cell_t b) {
    if (IS_SUM)
        return NEW(cell_t){real_bits(plus(real_from_bits(a.bits), real_from_bits(b.bits))), 0};
    const ulong key = max(a.bits, b.bits);
    return NEW(cell_t){key, (a.bits == key ? a.ties : 0) + (b.bits == key ? b.ties : 0)};
}

KERNEL pool(ARRAY(const uchar, src), ARRAY(uchar, dst), ARRAY(const long, bounds),
            ARRAY(const position_t, order), ARRAY(const row_t, rows), ARRAY(const uchar, weights),
            ARRAY(const real_t, divisors), ARRAY(const uchar, operand), ARRAY(ulong, partials),
            long groups, long pitch, long skipped_row, long skipped_group, divisor_t packs,
            options_t given, long slots, int phase) {
    OPEN(const uchar, src);
    OPEN(uchar, dst);
    OPEN(const long, bounds);
    OPEN(const position_t, order);
    OPEN(const row_t, rows);
    OPEN(const uchar, weights);
    OPEN(const real_t, divisors);
    OPEN(const uchar, operand);
    OPEN(ulong, partials);
    const options_t options = OPTIONS;
    const bool is_later = phase == LATER;
    const bool is_again = IS_SUM && options.dst.size == 8 && phase == AGAIN;
    index_t column;
    const index_t slot = divide(GROUP_ID * GROUP + LANE, packs, &column);
    if (slot >= (index_t)slots) return;
    piece_t piece = find_piece(bounds, groups, slot, is_later);
    if (piece.group == (index_t)skipped_group) piece.stop = piece.start, piece.end = piece.begin;
    if (is_later && piece.start >= piece.stop) return;
    column *= PACK;
    const index_t inner = packs.value * PACK, target = piece.group * inner + column;
    reals_t own, results;
    if (is_again) {
        results = load_reals(dst, target, options.dst);
        bool has_overflowed = false;
        UNROLLED for (int k = 0; k < PACK; k++) has_overflowed |= !is_finite(results.item[k]);
        if (!has_overflowed || !later_pieces(piece)) return;
        piece.stop = piece.end;
    }
    if (MODE >= LEAD) own = load_reals(operand, target, options.operand);

    cell_t cells[PACK];
    UNROLLED for (int k = 0; k < PACK; k++) cells[k] = NEW(cell_t){0, 0};
    ROLLED for (index_t first = piece.start; first < piece.stop; first += BATCH) {
        // Past the end it takes the last entry again, so that loads need no condition.
        index_t entries[BATCH], taken[BATCH];
        real_t factors[BATCH];
        reals_t batch[BATCH];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            const index_t at = min(first + b, piece.stop - 1);
            entries[b] = options.ordered ? at : (index_t)order[at];
        }
        UNROLLED for (int b = 0; b < BATCH; b++) {
            taken[b] = rows[entries[b]];
            factors[b] = weight_of(weights, entries[b], options);
        }
        UNROLLED for (int b = 0; b < BATCH; b++) {
            if (MODE != TIED)
                batch[b] = load_reals(src, taken[b] * (index_t)pitch + column, options.src);
            if (options.divides && !options.averages)
                factors[b] = over(factors[b], divisors[taken[b]]);
        }
        THRIFTY for (int b = 0; b < BATCH; b++) {
            const bool counts = first + b < piece.stop && taken[b] != (index_t)skipped_row;
            THRIFTY for (int k = 0; k < PACK; k++) {
                real_t term = times(factors[b], MODE == TIED ? own.item[k] : batch[b].item[k]);
                real_t share;
                if (MODE == TIED) {
                    const bool ties = ties_for(src, taken[b], inner, column + k, term, &share);
                    term = ties ? times(factors[b], share) : REAL(0);
                }
                const ulong bits = IS_SUM ? real_bits(term) : key_of_real(term);
                cells[k] = merge(cells[k], NEW(cell_t){bits & -(ulong)counts, 1});
            }
        }
    }

    partials += ((is_later ? slot : first_later_slot(piece)) * inner + column) * WORDS;
    if (is_later) {
        UNROLLED for (int k = 0; k < PACK; k++) {
            partials[k * WORDS] = cells[k].bits;
            if (MODE == LEAD) partials[k * WORDS + 1] = cells[k].ties;
        }
        return;
    }
    const index_t later = is_again ? 0 : later_pieces(piece);
    ROLLED for (index_t done = 0; done < later; done += BATCH) {
        cell_t batch[BATCH][PACK];
        UNROLLED for (int b = 0; b < BATCH; b++) {
            global const ulong *at = partials + min(done + b, later - 1) * inner * WORDS;
            UNROLLED for (int k = 0; k < PACK; k++)
                batch[b][k] = NEW(cell_t){at[k * WORDS], at[k * WORDS + WORDS - 1]};
        }
        THRIFTY for (int b = 0; b < BATCH; b++)
            THRIFTY for (int k = 0; k < PACK; k++) {
                batch[b][k].bits &= -(ulong)(done + b < later);
                cells[k] = merge(cells[k], batch[b][k]);
            }
    }

    THRIFTY for (int k = 0; k < PACK; k++) {
        if (is_again && is_finite(results.item[k])) continue;
        const ulong bits = cells[k].bits;
        results.item[k] = real_from_bits(IS_SUM || !bits ? bits : value_of(bits, false));
        if (MODE == SUM && options.averages) {
            const real_t count =
                options.divides ? divisors[slot] : real_from_long(piece.end - piece.begin);
            if (less(REAL(1), count)) results.item[k] = over(results.item[k], count);
        }
        if (MODE == LEAD) {
            global ulong *key = (global ulong *)dst + 2 * slot * inner + column + k;
            key[0] = bits;
            key[inner] = real_bits(over(own.item[k], real_from_ulong(cells[k].ties)));
        }
    }
    if (MODE != LEAD) store_reals(dst, target, options.dst, results);
}
