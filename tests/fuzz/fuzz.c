#include "fuzz.h"

#include "harness/support.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct bytes){(const char *)data, size});
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

static struct bytes take(struct bytes *input, size_t most)
{
    const struct bytes front = {input->data, most < input->size ? most : input->size};
    if (front.size) {
        *input = (struct bytes){input->data + front.size, input->size - front.size};
    }
    return front;
}

uint64_t take_number(struct bytes *input, size_t size)
{
    const struct bytes front = take(input, size);
    uint64_t number = 0;
    for (size_t i = front.size; i > 0; i--) {
        number = number << 8 | (unsigned char)front.data[i - 1];
    }
    return number;
}

struct bytes take_until(struct bytes *input, char separator)
{
    const char *end = input->size ? memchr(input->data, separator, input->size) : NULL;
    const struct bytes front = take(input, end ? (size_t)(end - input->data) : input->size);
    take(input, 1);
    return front;
}

char *text_of(struct bytes bytes)
{
    char *text = bytes_duplicate(bytes);
    REQUIRE(text);
    return text;
}

void write_file(const char *path, struct bytes content)
{
    FILE *file = fopen(path, "we");
    REQUIRE(file);
    REQUIRE(content.size == 0 || fwrite(content.data, content.size, 1, file) == 1);
    REQUIRE(fclose(file) == 0);
}

void work_in_scratch_directory(void)
{
    static bool entered;
    if (!entered) {
        REQUIRE(chdir(scratch_dir()) == 0);
        entered = true;
    }
}

uint64_t fnv1a(struct bytes bytes)
{
    uint64_t sum = UINT64_C(14695981039346656037);
    for (size_t i = 0; i < bytes.size; i++) {
        sum ^= (unsigned char)bytes.data[i];
        sum *= UINT64_C(1099511628211);
    }
    return sum;
}
