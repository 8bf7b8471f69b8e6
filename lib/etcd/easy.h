/* A libcurl easy handle as both transports set it up, and its errors as outcomes. */
#ifndef LF_ETCD_EASY_H
#define LF_ETCD_EASY_H

#include "etcd/dial_history.h"
#include "etcd/failure.h"
#include "etcd/transport.h"

#include <curl/curl.h>

/* It must not move while it is open. */
struct easy_handle {
    CURL *curl;
    const struct transport_options *options;
    const struct endpoint *endpoint;
    struct dial_history *history; /* the endpoint's */
    struct ip_address address;    /* the one that is being dialed, or that took the connection */
    bool passed_over; /* an address of the name was left out, because it had failed before */
    bool dials_all;   /* none will be left out */
    bool past_lookup; /* libcurl has an address, and has asked for a socket */
    int socket_error; /* the errno of the last socket that could not be made, or 0 */
    char error[CURL_ERROR_SIZE];
};

/* False without memory; close it even then. `owner` becomes CURLINFO_PRIVATE. */
bool lfi_easy_open(struct easy_handle *easy, const struct transport_options *options, void *owner);
void lfi_easy_close(struct easy_handle *easy);

/* False if libcurl's TLS library cannot take the options' PEM text from memory, as GnuTLS cannot.
 */
bool lfi_easy_supports_pem(const struct transport_options *options);

/* Prepares the next transfer, and forgets the errors of the last. False without memory. */
bool lfi_easy_set_target(struct easy_handle *easy, const struct endpoint *endpoint,
                         struct dial_history *history, const char *path);

/* Notes which address took the connection. It need not be the last that was dialed. */
void lfi_easy_set_address(struct easy_handle *easy, const char *text);

/* Makes the endpoint's next connection resolve the name again, and try its other addresses first.
 * Further calls for the same connection do nothing. */
void lfi_easy_blame_address(struct easy_handle *easy);

/* Whether the connection's address is sound, while another of the endpoint's has failed. */
bool lfi_easy_is_rerouted(const struct easy_handle *easy);

/* Whether a transfer only lacked addresses that had not failed before. */
bool lfi_easy_needs_redial(const struct easy_handle *easy, CURLcode result);

/* Starts it again with all addresses. False without memory. */
bool lfi_easy_redial(struct easy_handle *easy, CURLM *multi);

/* The default CURLOPT_OPENSOCKETFUNCTION. Its context is the easy_handle. */
curl_socket_t lfi_easy_open_socket(void *context, curlsocktype purpose,
                                   struct curl_sockaddr *address);

/* libcurl's own words for the result. */
struct bytes lfi_easy_detail(const struct easy_handle *easy, CURLcode result);

/* Records the failure and gives true if TLS refused the connection. */
bool lfi_easy_tls_refused(const struct easy_handle *easy, CURLcode result, struct failure *failure);

/* Classes a failure to connect, so of a request that never left. Always false. */
bool lfi_easy_explain_connect(const struct easy_handle *easy, CURLcode result,
                              struct failure *failure);

#endif
