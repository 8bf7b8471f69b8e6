#include "etcd/gateway/base64.h"

#include <stdint.h>

void lfi_base64_encode(char *out, struct bytes plain)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < plain.size; at += 3, out += 4) {
        const size_t count = plain.size - at < 3 ? plain.size - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++) {
            group |= (uint32_t)(unsigned char)plain.data[at + i] << (16 - 8 * i);
        }
        memset(out, '=', 4);
        for (size_t i = 0; i <= count; i++) {
            out[i] = digits[group >> (18 - 6 * i) & 63];
        }
    }
}

static int digit_value(char digit)
{
    if (digit >= 'A' && digit <= 'Z') {
        return digit - 'A';
    }
    if (digit >= 'a' && digit <= 'z') {
        return digit - 'a' + 26;
    }
    if (digit >= '0' && digit <= '9') {
        return digit - '0' + 52;
    }
    return digit == '+' ? 62 : digit == '/' ? 63 : -1;
}

bool lfi_base64_decode(char *out, size_t *size, struct bytes text)
{
    if (text.size % 4) {
        return false;
    }
    for (int i = 0; i < 2 && text.size && text.data[text.size - 1] == '='; i++) {
        text.size--;
    }
    size_t written = 0;
    uint32_t bits = 0;
    unsigned bit_count = 0;
    for (size_t i = 0; i < text.size; i++) {
        const int value = digit_value(text.data[i]);
        if (value < 0) {
            return false;
        }
        bits = bits << 6 | (uint32_t)value;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            out[written++] = (char)(bits >> bit_count & 0xff);
        }
    }
    *size = written;
    return true;
}
