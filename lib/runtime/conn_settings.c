#include "runtime/conn_settings.h"

#define TEXT_COUNT (5 + TRANSPORT_MEMBERS_MAX)

/* Where each of its strings is. An unused one is NULL. */
static void find_texts(struct conn_settings *settings, char **texts[TEXT_COUNT])
{
    char **const credentials[] = {&settings->cacert, &settings->cert, &settings->key,
                                  &settings->user, &settings->password};
    memcpy(texts, credentials, sizeof credentials);
    for (size_t i = 0; i < TRANSPORT_MEMBERS_MAX; i++) {
        texts[TEXT_COUNT - TRANSPORT_MEMBERS_MAX + i] = &settings->endpoints[i].address;
    }
}

struct conn_settings *lfi_conn_settings_copy(const struct conn_settings *settings)
{
    struct conn_settings *copy = malloc(sizeof *copy);
    if (!copy) {
        return NULL;
    }
    *copy = *settings;
    char **texts[TEXT_COUNT];
    find_texts(copy, texts);
    bool whole = true;
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        if (*texts[i]) {
            *texts[i] = strdup(*texts[i]);
            whole &= *texts[i] != NULL;
        }
    }
    if (!whole) {
        lfi_conn_settings_free(copy);
        return NULL;
    }
    return copy;
}

void lfi_conn_settings_free(struct conn_settings *settings)
{
    if (!settings) {
        return;
    }
    char **texts[TEXT_COUNT];
    find_texts(settings, texts);
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        if (*texts[i]) {
            explicit_bzero(*texts[i], strlen(*texts[i]));
            free(*texts[i]);
        }
    }
    free(settings);
}

bool lfi_conn_settings_equal(const struct conn_settings *left, const struct conn_settings *right)
{
    struct conn_settings sides[2] = {*left, *right};
    char **texts[2][TEXT_COUNT];
    find_texts(&sides[0], texts[0]);
    find_texts(&sides[1], texts[1]);
    bool equal =
        left->discover == right->discover && left->password_from_file == right->password_from_file;
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        equal &= same_text(*texts[0][i], *texts[1][i]);
    }
    for (size_t i = 0; i < left->endpoint_count; i++) {
        equal &= left->endpoints[i].tls == right->endpoints[i].tls;
    }
    return equal;
}
