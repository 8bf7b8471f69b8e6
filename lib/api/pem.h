/* Checks of PEM text before libcurl gets it. A build without libcrypto only checks that each block
 * ends, and leaves the rest to the TLS handshake. */
#ifndef LF_API_PEM_H
#define LF_API_PEM_H

/* Gives 0, LF_ENOMEM with its cause recorded, or LF_EINVAL without. */
int lfi_pem_check_blocks(const char *text);

/* Whether the key is that of the first certificate. A failure has its cause recorded. */
int lfi_pem_check_pair(const char *cert, const char *key);

#endif
