#include "guard/gate-format.h"

#include <endian.h>

static const char magic[16] = "leasefence gate\n";

enum {
    FORMAT_VERSION = 1,
    VERSION_OFFSET = 16,
    SYNCED_OFFSET = 24,
    NAME_SIZE_OFFSET = 8,
    NAME_OFFSET = 10,
    CHECKSUM_SIZE = 8
};

/* Numbers are little-endian. */
static void put_number(char *to, size_t size, uint64_t number)
{
    number = htole64(number);
    memcpy(to, &number, size);
}

static uint64_t get_number(const char *from, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, from, size);
    return le64toh(number);
}

/* The header and each record end in the checksum of what comes before. */
static void seal(char *block, size_t size)
{
    size -= CHECKSUM_SIZE;
    put_number(block + size, CHECKSUM_SIZE, lfi_guard_checksum(block, size));
}

static bool is_sealed(const char *block, size_t size)
{
    size -= CHECKSUM_SIZE;
    return get_number(block + size, CHECKSUM_SIZE) == lfi_guard_checksum(block, size);
}

void lfi_header_encode(char header[HEADER_SIZE], off_t synced_size)
{
    memcpy(header, magic, sizeof magic);
    put_number(header + VERSION_OFFSET, sizeof(uint64_t), FORMAT_VERSION);
    put_number(header + SYNCED_OFFSET, sizeof(uint64_t), (uint64_t)synced_size);
    seal(header, HEADER_SIZE);
}

enum header_state lfi_header_read(FILE *file, off_t *synced_size)
{
    char header[HEADER_SIZE];
    if (fread(header, sizeof header, 1, file) != 1 || memcmp(header, magic, sizeof magic) != 0 ||
        !is_sealed(header, sizeof header)) {
        return HEADER_DAMAGED;
    }
    const uint64_t version = get_number(header + VERSION_OFFSET, sizeof(uint64_t));
    if (version > FORMAT_VERSION) {
        return HEADER_NEWER;
    }
    *synced_size = (off_t)get_number(header + SYNCED_OFFSET, sizeof(uint64_t));
    return version == FORMAT_VERSION && *synced_size >= HEADER_SIZE ? HEADER_VALID : HEADER_DAMAGED;
}

size_t lfi_record_encode(char buffer[RECORD_SIZE_MAX], struct record record)
{
    put_number(buffer, sizeof(uint64_t), (uint64_t)record.token);
    put_number(buffer + NAME_SIZE_OFFSET, sizeof(uint16_t), record.name.size);
    memcpy(buffer + NAME_OFFSET, record.name.data, record.name.size);
    seal(buffer, RECORD_OVERHEAD + record.name.size);
    return RECORD_OVERHEAD + record.name.size;
}

bool lfi_record_read(FILE *file, char buffer[RECORD_SIZE_MAX], struct record *out)
{
    if (fread(buffer, NAME_OFFSET, 1, file) != 1) {
        return false;
    }
    const uint64_t token = get_number(buffer, sizeof(uint64_t));
    const size_t size = (size_t)get_number(buffer + NAME_SIZE_OFFSET, sizeof(uint16_t));
    *out = (struct record){(int64_t)token, {buffer + NAME_OFFSET, size}};
    return token <= INT64_MAX && size > 0 && size <= LF_NAME_MAX &&
           fread(buffer + NAME_OFFSET, size + CHECKSUM_SIZE, 1, file) == 1 &&
           is_sealed(buffer, RECORD_OVERHEAD + size);
}
