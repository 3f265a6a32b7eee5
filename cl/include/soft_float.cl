// IEEE 754's float64 on the bits in a ulong, rounded to nearest even.
//
// While it is worked on, a significand has its leading bit at 62, and so ten bits to round by. The
// lowest is sticky: it is set if any bit beyond it was.

#define SIGN_BIT 0x8000000000000000UL
#define INFINITE_BITS 0x7FF0000000000000UL
#define NAN_BITS 0x7FF8000000000000UL
#define HIDDEN_BIT 0x0010000000000000UL

// Macros, since a driver that inlines every call, as Mesa's does, takes long over so many.
#define ABSOLUTE(x) ((x) & ~SIGN_BIT)
#define FIELD(x) ((int)((x) >> 52) & 0x7FF)
#define IS_NORMAL_FIELD(field) ((uint)((field) - 1) < 0x7FE)
// The 53 bits of a finite magnitude other than zero, once its leading one has moved to bit 52.
#define NORMALISING_SHIFT(x) max((int)clz(x) - 11, 0)
#define NORMALISED(x) ((x) << NORMALISING_SHIFT(x) & (HIDDEN_BIT - 1) | HIDDEN_BIT)
#define NORMALISED_FIELD(x) (max(FIELD(x), 1) - NORMALISING_SHIFT(x))
// For a significand below 2^63, and a count up to 63.
#define SHIFT_OUT(x, count) ((x) >> (count) | ((x) >> (count) << (count) != (x)))

// A carry out of the significand raises the exponent, up to infinity's.
INLINE ulong rounded_to_even(ulong sign, int field, ulong significand) {
    if (!IS_NORMAL_FIELD(field)) {
        if (field > 0) return sign | INFINITE_BITS;
        significand = SHIFT_OUT(significand, min(1 - field, 63));
        field = 1;
    }
    const ulong rounded = (significand + (0x1FF + ((uint)significand >> 10 & 1))) >> 10;
    return sign | (((ulong)(field - 1) << 52) + rounded);
}

INLINE ulong soft_sum(ulong a, ulong b) {
    const bool swaps = ABSOLUTE(a) < ABSOLUTE(b);
    const ulong larger = swaps ? b : a, smaller = swaps ? a : b;
    const int field = max(FIELD(larger), 1), low_field = max(FIELD(smaller), 1);
    // One place lower than usual, to leave room for a carry.
    const ulong high = (ABSOLUTE(larger) - ((ulong)(field - 1) << 52)) << 9;
    const ulong low = (ABSOLUTE(smaller) - ((ulong)(low_field - 1) << 52)) << 9;
    const ulong aligned = SHIFT_OUT(low, min(field - low_field, 63));
    const ulong total = (a ^ b) & SIGN_BIT ? high - aligned : high + aligned;
    if (!total | (field == 0x7FF))
        return field < 0x7FF ? a & b & SIGN_BIT : !total || larger << 12 ? NAN_BITS : larger;
    const int shift = (int)clz(total) - 1;
    return rounded_to_even(larger & SIGN_BIT, field + 1 - shift, total << shift);
}

INLINE ulong soft_product(ulong a, ulong b) {
    const ulong sign = (a ^ b) & SIGN_BIT, x = ABSOLUTE(a), y = ABSOLUTE(b);
    ulong first = (x & (HIDDEN_BIT - 1)) | HIDDEN_BIT, second = (y & (HIDDEN_BIT - 1)) | HIDDEN_BIT;
    int field = FIELD(x) + FIELD(y);
    if (!IS_NORMAL_FIELD(FIELD(x)) | !IS_NORMAL_FIELD(FIELD(y))) {
        const ulong most = max(x, y), least = min(x, y);
        if (most >= INFINITE_BITS)
            return most > INFINITE_BITS || !least ? NAN_BITS : sign | INFINITE_BITS;
        if (!least) return sign;
        first = NORMALISED(x), second = NORMALISED(y);
        field = NORMALISED_FIELD(x) + NORMALISED_FIELD(y);
    }
    const ulong high = mul_hi(first << 10, second << 11), carry = high >> 62;
    const ulong significand = (carry ? high : high << 1) | (first * second << 21 != 0);
    return rounded_to_even(sign, field - 1023 + (int)carry, significand);
}

// A significand of 128 bits.
typedef struct { ulong high, low; } wider_t;

INLINE wider_t shift_wider_out(wider_t x, int count) {
    if (count >= 64) return NEW(wider_t){0, SHIFT_OUT(x.high, min(count - 64, 63)) | (x.low != 0)};
    if (!count) return x;
    const ulong lost = x.low << (64 - count);
    return NEW(wider_t){x.high >> count, x.high << (64 - count) | x.low >> count | (lost != 0)};
}

// a b + c, rounded once.
OUTLINE ulong soft_fused(ulong a, ulong b, ulong c) {
    const ulong x = ABSOLUTE(a), y = ABSOLUTE(b), z = ABSOLUTE(c);
    const bool is_odd = max(x, y) >= INFINITE_BITS || !min(x, y);
    if (!is_odd && z >= INFINITE_BITS) return c;
    if (is_odd || !z) return soft_sum(soft_product(a, b), is_odd ? c : SIGN_BIT);
    const int field = NORMALISED_FIELD(x) + NORMALISED_FIELD(y) - 1023;
    const int added_field = NORMALISED_FIELD(z);
    const ulong first = NORMALISED(x) << 9, second = NORMALISED(y) << 10;
    // Each has its leading bit at 123 or 124, and counts in units of 2^(its field - 1023 - 123).
    wider_t product = {mul_hi(first, second), first * second};
    wider_t added = {NORMALISED(z) << 7, 0};
    const int top = max(field, added_field);
    product = shift_wider_out(product, top - field), added =
        shift_wider_out(added, top - added_field);
    ulong sign = (a ^ b) & SIGN_BIT;
    if (sign != (c & SIGN_BIT)) added = NEW(wider_t){-added.high - (added.low != 0), -added.low};
    wider_t total = {product.high + added.high, product.low + added.low};
    total.high += total.low < added.low;
    if (total.high & SIGN_BIT)
        total = NEW(wider_t){-total.high - (total.low != 0), -total.low}, sign ^= SIGN_BIT;
    if (!(total.high | total.low)) return 0;
    const int zeros = total.high ? clz(total.high) : 64 + clz(total.low);
    const ulong significand = zeros > 64 ? total.low << (zeros - 65)
        : shift_wider_out(total, 65 - zeros).low;
    return rounded_to_even(sign, top + 4 - zeros, significand);
}

OUTLINE ulong soft_quotient(ulong a, ulong b) {
    const ulong sign = (a ^ b) & SIGN_BIT, x = ABSOLUTE(a), y = ABSOLUTE(b);
    if (max(x, y) > INFINITE_BITS || (x == y && (!x || x == INFINITE_BITS))) return NAN_BITS;
    if (x == INFINITE_BITS || !y) return sign | INFINITE_BITS;
    if (y == INFINITE_BITS || !x) return sign;
    int field = NORMALISED_FIELD(x) - NORMALISED_FIELD(y) + 1023;
    ulong rest = NORMALISED(x);
    const ulong divisor = NORMALISED(y);
    if (rest < divisor) rest <<= 1, field--;
    // Long division, by digits of 14 bits that a float estimates to within one.
    const float reciprocal = 1 / (float)(uint)(divisor >> 24);
    ulong quotient = 0;
    UNROLLED for (int turn = 0; turn < 4; turn++) {
        const uint digit = (float)(uint)(rest >> 24) * reciprocal * 0x1p14f * (1 - 0x1p-17f);
        rest = (rest << 14) - digit * divisor;
        quotient = (quotient << 14) + digit;
    }
    if (rest >= divisor) rest -= divisor, quotient++;
    return rounded_to_even(sign, field, quotient << 6 | (rest != 0));
}

INLINE ulong soft_from_integer(ulong sign, ulong n) {
    const int zeros = clz(n);
    const ulong significand = zeros ? n << (zeros - 1) : n >> 1 | (n & 1);
    return n ? rounded_to_even(sign, 1023 + 63 - zeros, significand) : 0;
}

// From the bits of a float32.
INLINE ulong soft_widen(uint x) {
    const uint own = x & 0x7FFFFFFF, sign = x ^ own;
    if (own - 0x800000 < 0x7F000000) return upsample(sign | ((own >> 3) + (896 << 20)), own << 29);
    const int shift = max((int)clz(own) - 8, 0), rise = own >= 0x7F800000 ? 1792 : 896 - shift;
    return (ulong)sign << 32 | (own ? ((ulong)own << (29 + shift)) + ((ulong)rise << 52) : 0);
}

INLINE uint soft_narrow(ulong x) {
    const uint sign = (uint)(x >> 32) & 0x80000000;
    const int field = FIELD(x) - 896;
    // The leading bit at 30, and so seven bits to round by.
    uint significand = ((uint)(x >> 22) & 0x3FFFFFFF) | 0x40000000 | ((uint)x << 10 != 0);
    if ((uint)(field - 1) >= 0xFE) {
        if (field > 0) return (x & ~SIGN_BIT) > INFINITE_BITS ? 0x7FC00000 : sign | 0x7F800000;
        significand = SHIFT_OUT((ulong)significand, min(1 - field, 63));
    }
    const uint rounded = (significand + 0x3F + (significand >> 7 & 1)) >> 7;
    return sign | (((uint)max(field - 1, 0) << 23) + rounded);
}
