/* Classifying and dividing numbers. SPDX-License-Identifier: MIT-0 */
#include "shim.h"

#include <string.h>

typedef unsigned __int128 uint128_t;

/* A signalling NaN has a full exponent, a clear top bit in its fraction, and some other bit of the fraction set. */
static int is_signalling(uint128_t bits, int exponent_bits, int fraction_bits) {
    uint128_t quiet = (uint128_t)1 << (fraction_bits - 1), exponent_mask = ((uint128_t)1 << exponent_bits) - 1;
    return (bits >> fraction_bits & exponent_mask) == exponent_mask && !(bits & quiet) && bits & (quiet - 1);
}

static int shim___issignalingf(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return is_signalling(bits, 8, 23);
}
EXPORT_RENAMED(__issignalingf);

static int shim___issignaling(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return is_signalling(bits, 11, 52);
}
EXPORT_RENAMED(__issignaling);

static int shim___issignalingl(long double value) {
    uint128_t bits;
    memcpy(&bits, &value, sizeof bits);
#ifdef __x86_64__
    /* The x87 format stores the bit before the point. Where that is wrongly clear, the processor signals too. */
    uint128_t exponent = bits >> 64 & 0x7FFF, fraction = bits & INT64_MAX;
    if (exponent && !(bits >> 63 & 1))
        return 1;
    return is_signalling(exponent << 63 | fraction, 15, 63);
#else
    return is_signalling(bits, 15, 112);
#endif
}
EXPORT_RENAMED(__issignalingl);

#ifdef __x86_64__ /* On aarch64, `long double` is this type. */
static int shim___issignalingf128(__float128 value) {
    uint128_t bits;
    memcpy(&bits, &value, sizeof bits);
    return is_signalling(bits, 15, 112);
}
EXPORT(__issignalingf128);
#endif

/* By hand, since the `/` operator would make every user of the shim need libgcc_s. */
static uint128_t divide(uint128_t dividend, uint128_t divisor) {
    if (!(dividend >> 64 | divisor >> 64) || !divisor)
        return (uint64_t)dividend / (uint64_t)divisor;
    uint128_t quotient = 0;
    for (int shift = 127; shift >= 0; shift--) {
        if (dividend >> shift >= divisor) {
            dividend -= divisor << shift;
            quotient |= (uint128_t)1 << shift;
        }
    }
    return quotient;
}

static uint128_t magnitude(__int128 value) { return value < 0 ? -(uint128_t)value : (uint128_t)value; }

/* From release 7 on, GCC calls this where code needs both the quotient and the remainder. */
static __int128 shim___divmodti4(__int128 dividend, __int128 divisor, __int128 *remainder) {
    uint128_t quotient = divide(magnitude(dividend), magnitude(divisor));
    if ((dividend < 0) != (divisor < 0))
        quotient = -quotient;
    *remainder = (uint128_t)dividend - quotient * divisor;
    return quotient;
}
EXPORT(__divmodti4);
