/* float16 and bfloat16 to and from float32, without special instructions. Ties round to even. */

LEAF uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return bits;
}

LEAF float bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

LEAF float bfloat16_to_float(uint16_t half) { return bits_float((uint32_t)half << 16); }

/* Rounding cannot carry out of a NaN here: each one is quiet, and its payload came from a half. */
LEAF uint16_t float_to_bfloat16(float value) {
    uint32_t bits = float_bits(value);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float float16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude < 0x400) return bits_float(sign | float_bits((float)magnitude * 0x1p-24f));
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return bits_float(sign | ((magnitude << 13) + (rebias << 23)));
}

static inline uint16_t float_to_float16(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000, magnitude = float_bits(value) & 0x7fffffff;
    if (magnitude >= float_bits(65536.0f))
        return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    /* Beside 0.5, float32's last bit is worth float16's smallest step, so the adder rounds. */
    if (magnitude < float_bits(0x1p-14f))
        return (uint16_t)(sign | (float_bits(bits_float(magnitude) + 0.5f) - float_bits(0.5f)));
    magnitude += 0xfff + (magnitude >> 13 & 1) - ((uint32_t)(127 - 15) << 23);
    return (uint16_t)(sign | magnitude >> 13);
}
