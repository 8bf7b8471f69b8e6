#include "s3/listing.h"

#include "s3/http.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A page has at most 1,000 objects. */
#define PAGE_MAX (8 << 20)
#define CURSOR_SIZE 4096

static int malformed(const struct address *prefix)
{
    return FAIL(LF_EIO, "the store's listing of " ADDRESS_FORMAT " is malformed",
                ADDRESS_PARTS(prefix));
}

static int collect(const char *data, size_t size, void *page)
{
    if (ftell(page) > PAGE_MAX) {
        return FAIL(LF_EIO, "a page of the store's listing has more than %d bytes", PAGE_MAX);
    }
    return fwrite(data, 1, size, page) == size ? 0 : FAIL(LF_ENOMEM, "out of memory");
}

static char *make_query(const char *prefix, const char *cursor)
{
    char *encoded_prefix = curl_easy_escape(NULL, prefix, 0);
    char *encoded_cursor = curl_easy_escape(NULL, cursor, 0);
    char *query = NULL;
    if (!encoded_prefix || !encoded_cursor ||
        asprintf(&query, "%s%s%sencoding-type=url&list-type=2&prefix=%s",
                 *cursor ? "continuation-token=" : "", encoded_cursor, *cursor ? "&" : "",
                 encoded_prefix) < 0) {
        query = NULL;
    }
    curl_free(encoded_prefix);
    curl_free(encoded_cursor);
    return query;
}

/* Free *xml whatever the result. */
static int get_page(lf_s3 *s3, const struct address *prefix, const char *cursor, char **xml)
{
    size_t size = 0;
    char *query = make_query(prefix->key, cursor);
    FILE *page = query ? open_memstream(xml, &size) : NULL;
    if (!page) {
        free(query);
        return FAIL(LF_ENOMEM, "out of memory");
    }
    const struct s3_request request = {.method = "GET",
                                       .address = prefix,
                                       .to_bucket = true,
                                       .query = query,
                                       .sink = collect,
                                       .user = page};
    struct reply reply;
    const int status = lfi_s3_send(s3, &request, &reply);
    free(query);
    if (fclose(page) != 0 || !*xml) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    return status == LF_EBUSY || status == LF_ENOTFOUND ? LF_EIO : status;
}

/* Keys come encoded as in a form, if the server did as it was asked. */
static int decode_key(char *text, bool encoded, struct address *object)
{
    for (char *plus = text; encoded && (plus = strchr(plus, '+'));) {
        *plus = ' ';
    }
    char *key = encoded ? curl_easy_unescape(NULL, text, 0, NULL) : NULL;
    if (encoded && !key) {
        return FAIL(LF_ENOMEM, "out of memory");
    }
    snprintf(object->key, sizeof object->key, "%.*s", KEY_MAX, encoded ? key : text);
    curl_free(key);
    return 0;
}

static int visit_page(lf_s3 *s3, const struct address *prefix, const char *xml,
                      object_visitor visit, void *user)
{
    const bool encoded = strstr(xml, "<EncodingType>url<") != NULL;
    int status = 0;
    while (status == 0 && (xml = strstr(xml + 1, "<Contents>"))) {
        char key[3 * KEY_MAX + 1];
        char size[24];
        struct address object = *prefix;
        if (!lfi_s3_element(xml, "Key", key, sizeof key) ||
            !lfi_s3_element(xml, "Size", size, sizeof size)) {
            return malformed(prefix);
        }
        status = decode_key(key, encoded, &object);
        if (status == 0) {
            status = visit(s3, &object, strtoll(size, NULL, 10), user);
        }
    }
    return status;
}

int lfi_s3_list(lf_s3 *s3, const struct address *prefix, object_visitor visit, void *user)
{
    char cursor[CURSOR_SIZE] = "";
    int status = 0;
    for (bool more = true; status == 0 && more;) {
        char *xml = NULL;
        status = get_page(s3, prefix, cursor, &xml);
        if (status == 0) {
            more = strstr(xml, "<IsTruncated>true<") != NULL;
            const bool whole =
                strstr(xml, "</ListBucketResult>") &&
                (!more ||
                 (lfi_s3_element(xml, "NextContinuationToken", cursor, sizeof cursor) && *cursor));
            status = whole ? visit_page(s3, prefix, xml, visit, user) : malformed(prefix);
        }
        free(xml);
    }
    return status;
}
