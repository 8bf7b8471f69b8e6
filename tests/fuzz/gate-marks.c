/*
 * The input is a gate's file of marks. It is tried as it is, and again with its checksums put
 * right. The gate must agree with the manual's account of the stored form.
 */
#include "fuzz.h"
#include "leasefence-guard.h"

#include <sys/stat.h>

#define MAGIC "leasefence gate\n"
#define MARKS "gate/marks"

enum {
    NUMBER_SIZE = 8,
    HEADER_SIZE = 40,
    NAME_OFFSET = 10
};

struct model_record {
    int64_t token;
    char *name;
    bool askable; /* no caller can pass a name with a NUL in it */
};

struct gate_model {
    bool sound;
    struct model_record *records;
    size_t count;
};

static uint64_t number_at(const char *at, size_t size)
{
    return take_number(&(struct bytes){at, size}, size);
}

/* Whether the checksum after these bytes is right, once it is mended if that is asked for. */
static bool sealed(char *block, size_t size, bool mend)
{
    const uint64_t sum = fnv1a((struct bytes){block, size});
    for (size_t i = 0; mend && i < NUMBER_SIZE; i++) {
        block[size + i] = (char)(sum >> 8 * i);
    }
    return number_at(block + size, NUMBER_SIZE) == sum;
}

static struct gate_model read_model(char *file, size_t size, bool mend)
{
    struct gate_model model = {.records = calloc(size / NAME_OFFSET + 1, sizeof *model.records)};
    REQUIRE(model.records);
    if (size < HEADER_SIZE || !sealed(file, HEADER_SIZE - NUMBER_SIZE, mend) ||
        memcmp(file, MAGIC, strlen(MAGIC)) != 0 || number_at(file + 16, NUMBER_SIZE) != 1) {
        return model;
    }
    size_t at = HEADER_SIZE;
    while (at + NAME_OFFSET <= size) {
        const uint64_t token = number_at(file + at, NUMBER_SIZE);
        const struct bytes name = {file + at + NAME_OFFSET, number_at(file + at + NUMBER_SIZE, 2)};
        const size_t end = at + NAME_OFFSET + name.size + NUMBER_SIZE;
        if (token > INT64_MAX || name.size == 0 || name.size > LF_NAME_MAX || end > size ||
            !sealed(file + at, NAME_OFFSET + name.size, mend)) {
            break;
        }
        model.records[model.count++] = (struct model_record){(int64_t)token, text_of(name),
                                                             !memchr(name.data, '\0', name.size)};
        at = end;
    }
    const uint64_t synced = number_at(file + 24, NUMBER_SIZE);
    model.sound = synced >= HEADER_SIZE && synced <= at;
    return model;
}

static bool counts(const struct gate_model *model, size_t index)
{
    for (size_t i = index + 1; i < model->count; i++) {
        if (model->records[i].askable &&
            strcmp(model->records[i].name, model->records[index].name) == 0) {
            return false;
        }
    }
    return model->records[index].askable;
}

/* Each mark is the model's, and then rises by one. */
static void check_and_raise(struct gate_model *model)
{
    lf_gate *gate = NULL;
    REQUIRE(lf_gate_open("gate", &gate) == 0);
    for (size_t i = 0; i < model->count; i++) {
        struct model_record *record = &model->records[i];
        if (!counts(model, i)) {
            continue;
        }
        int64_t mark = 0;
        REQUIRE(lf_gate_mark(gate, record->name, &mark) == (record->token ? 0 : LF_ENOTFOUND));
        REQUIRE(mark == record->token);
        lf_gate_pass *pass = NULL;
        REQUIRE(mark <= 1 || lf_gate_enter(gate, record->name, mark - 1, 0, &pass) == LF_ESTALE);
        record->token += mark < INT64_MAX;
        REQUIRE(lf_gate_enter(gate, record->name, record->token, 0, &pass) == 0);
        lf_gate_leave(pass);
    }
    lf_gate_close(gate);
}

static void check(struct bytes input, bool mend)
{
    char *file = text_of(input);
    struct gate_model model = read_model(file, input.size, mend);
    write_file(MARKS, (struct bytes){file, input.size});
    if (model.sound) {
        check_and_raise(&model);
        check_and_raise(&model);
    } else {
        lf_gate *gate = NULL;
        struct stat kept;
        REQUIRE(lf_gate_open("gate", &gate) == LF_ECORRUPT && !gate);
        REQUIRE(stat(MARKS, &kept) == 0 && (size_t)kept.st_size == input.size);
    }
    for (size_t i = 0; i < model.count; i++) {
        free(model.records[i].name);
    }
    free(model.records);
    free(file);
}

void fuzz(struct bytes input)
{
    work_in_scratch_directory();
    mkdir("gate", 0700);
    check(input, false);
    check(input, true);
}
