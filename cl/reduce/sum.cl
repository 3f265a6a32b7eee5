// The sums of an array's elements: sum_kernel.cl, with packs of terms loaded as they lie.
#include "reduce/terms.cl"

INLINE terms_t load_terms(global const source_t *first) {
    terms_t terms;
    terms.bits = *(global const pack_t *)first;
    return terms;
}

#define TERM_ARRAYS ARRAY(const source_t, src)
#define TERM_SCALARS
#define OPEN_TERMS OPEN(const source_t, src)
#define LOAD_TERMS(offset) load_terms(src + (offset))

#include "reduce/sum_kernel.cl"
