// How a work-group of cumsum_one_pass.cl learns the sums before its tile, while others find them.
//
// They are posted on a board that starts as zeros. No device promises that a work-group advances
// while another waits for it. So a lane looks only so often, and then adds up the missing terms
// itself, in the same order (Smith, Levien and Owens, "Decoupled Fallback", SPAA 2025).
#include "scan/thread_scan.cl"
#include "scan/cumsum_order.cl"

// The notes of a level-3 block: the totals of its level-2 blocks, its own total, and its carry.
enum { TOTAL_3 = TOP_MAPS, CARRY_4, NOTES };

// Only 32 bits are atomic everywhere, and nothing orders two stores. So every word of a note has
// its lowest bit set, and a last word holds the bits that this covers.
#define SUM_WORDS ((int)sizeof(wide_t) / 4)
#define NOTE_WORDS (SUM_WORDS + 1)
typedef union { uint word[SUM_WORDS]; wide_t sum; } note_t;

// One column of one row: its first term, and its first note. The board is (outer, tops, NOTES,
// inner, NOTE_WORDS).
typedef struct {
    global const source_t *terms;
    global uint *board;
    index_t stride, inner;
} track_t;

INLINE global uint *note_at(track_t track, index_t top, int note) {
    return track.board + (top * NOTES + note) * track.inner * NOTE_WORDS;
}

// Whoever posts a note posts the same sum.
INLINE void post(global uint *at, wide_t sum) {
    note_t note;
    note.sum = sum;
    uint covered = 1;
    UNROLLED for (int k = 0; k < SUM_WORDS; k++) {
        atomic_or(at + k, note.word[k] | 1);
        covered |= (note.word[k] & 1) << (k + 1);
    }
    atomic_or(at + SUM_WORDS, covered);
}

INLINE bool look(global uint *at, int looks, wide_t *sum) {
    uint words[NOTE_WORDS], is_whole;
    do {
        is_whole = 1;
        UNROLLED for (int k = 0; k < NOTE_WORDS; k++)
            is_whole &= words[k] = read_atomically(at + k);
    } while (!is_whole && --looks > 0);
    note_t note;
    UNROLLED for (int k = 0; k < SUM_WORDS; k++)
        note.word[k] = (words[k] & ~1u) | (words[SUM_WORDS] >> (k + 1) & 1);
    *sum = note.sum;
    return is_whole;
}

// Of a whole block, as are all that another tile needs.
INLINE wide_t redo_total_2(track_t track, index_t top, int block) {
    global const source_t *first = track.terms + (top * TOP_MAPS + block) * BLOCK_2 * track.stride;
    wide_t total = NEUTRAL, below = NEUTRAL;
    ROLLED for (int run = 1; run <= MAPS * MAPS; run++, first += RUN * track.stride) {
        wide_t sums[RUN];
        UNROLLED for (int k = 0; k < RUN; k++) sums[k] = widen(first[k * track.stride]);
        scan_run(sums);
        below = add(below, sums[RUN - 1]);
        if (run % MAPS == 0) total = add(total, below), below = NEUTRAL;
    }
    post(note_at(track, top, block), total);
    return total;
}

// The note TOTAL_3 or CARRY_4. A missing carry is built on the latest one that is there.
INLINE wide_t redo_top_note(track_t track, index_t top, int note) {
    wide_t sum;
    index_t first = top;
    if (note == CARRY_4) {
        do first--;
        while (first > 0 && !look(note_at(track, first, CARRY_4), 1, &sum));
    }
    if (note == TOTAL_3 || first == 0) sum = NEUTRAL;
    ROLLED for (index_t each = first; each < top + (note == TOTAL_3); each++) {
        wide_t total;
        if (!look(note_at(track, each, TOTAL_3), 1, &total)) {
            total = NEUTRAL;
            ROLLED for (int block = 0; block < TOP_MAPS; block++) {
                wide_t own;
                const bool is_there = look(note_at(track, each, block), 1, &own);
                total = add(total, is_there ? own : redo_total_2(track, each, block));
            }
        }
        sum = add(sum, total);
    }
    post(note_at(track, top, note), sum);
    return sum;
}
