/*
 * leasefence: locks and leader election on etcd, with fencing tokens.
 *
 * Calls return 0 or a negative LF_E* code, and lf_last_error() then has the whole story. Every call
 * is thread-safe, but a handle must not be used once its free has begun. A free accepts NULL.
 * Strings are copied. Outputs are untouched on failure. A timeout of 0 tries once, and -1 waits for
 * ever; a signal does not end a wait. Any call may give:
 *
 *   LF_EINVAL   a NULL or malformed argument, or a call in the wrong state
 *   LF_ENOMEM   out of memory, descriptors or threads
 *   LF_EFORKED  the handle was inherited through fork; freeing it there does nothing
 */
#ifndef LEASEFENCE_H
#define LEASEFENCE_H

#include "leasefence-error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LF_NAMES_MAX 32                  /* names of one lock */
#define LF_PERMITS_MAX 10000             /* permits of a counted lock */
#define LF_KEYS_MAX 20000                /* names that one client holds or waits for at a time */
#define LF_SHARDS_MAX 4096               /* shards of a group */
#define LF_ELECTION_VALUE_MAX 16384      /* bytes of a candidate's value */
#define LF_TXN_WRITES_MAX 128            /* writes and reads of one fenced txn */
#define LF_TXN_EXPECTS_MAX 127           /* its expectations and deletes by prefix */
#define LF_TXN_BYTES_MAX (1024L * 1024)  /* bytes of its keys and values */
#define LF_ASYNC_MAX 16384               /* async commits of a client that await their callback */
#define LF_ASYNC_BYTES_MAX (1L << 28)    /* bytes of their keys and values: 256 MiB */
#define LF_WATCH_BUFFER_BYTES (1L << 22) /* undispatched events at which a watch pauses: 4 MiB */
#define LF_ADVANCE_MAX 10000000          /* revisions that one advance may add */

typedef struct lf_config lf_config;
typedef struct lf_client lf_client;
typedef struct lf_lock lf_lock;
typedef struct lf_election lf_election;
typedef struct lf_observer lf_observer;
typedef struct lf_shards lf_shards;
typedef struct lf_event lf_event;
typedef struct lf_txn lf_txn;
typedef struct lf_result lf_result;
typedef struct lf_watch lf_watch;
typedef struct lf_request lf_request;
typedef struct lf_server lf_server;
typedef struct lf_log_record lf_log_record;

/* The library's release, such as "0.2.0". The string is static. */
const char *lf_version(void);

/* A few words for a result code. The string is static. */
const char *lf_strerror(int code);

/* This thread's last failure: what, where, and what to do. Valid until its next failure. It quotes
 * lock names as they are, so escape it for a terminal. */
const char *lf_last_error(void);

/* ---- Settings of a client ---- */

/* A config with the defaults, for lf_config_free. Any number of clients may be opened with it. */
int lf_config_new(lf_config **out);

/* The keys are the command's long flag names: endpoints, ttl, connect-timeout, transport, cacert,
 * cert, key, user, password-file, label, discover and lease-file. LF_EINVAL: an unknown key or a
 * malformed value. */
int lf_config_set(lf_config *config, const char *key, const char *value);

/* Gives cacert, cert or key as PEM text, which is copied, in place of a file. */
int lf_config_set_pem(lf_config *config, const char *key, const char *text);

/* Sets each key from LEASEFENCE_*, or else from ETCDCTL_*. Call it before lf_config_set. */
int lf_config_load_env(lf_config *config);

/* The value or its default, never with a password; NULL if it has neither. Valid until that key is
 * set again or the config is freed. */
const char *lf_config_get(const lf_config *config, const char *key);

/* Wipes the password, and frees the config. */
void lf_config_free(lf_config *config);

/* The table of settings, for a program's own flags and help. NULL past its end. */
const char *lf_setting_key(size_t index);
const char *lf_setting_variable(size_t index);
const char *lf_setting_help(size_t index);

/* Reads 500ms, 10s, 2m, 1h, 1d, 1m30s, 5 min or bare seconds. */
int lf_parse_duration(const char *text, int64_t *out_ms);

/* ---- Logging ---- */

/* The values are syslog's priorities. */
typedef enum {
    LF_LOG_ERROR = 3,
    LF_LOG_WARNING = 4,
    LF_LOG_INFO = 6,
    LF_LOG_DEBUG = 7
} lf_log_level;

/* Runs on a thread of its own, so a slow hook delays no renewal; it loses records instead. The
 * record is borrowed. lf_client_close waits for the hook. */
typedef void (*lf_log_fn)(const lf_log_record *record, void *user);

/* Clients opened with this config report what is at least as severe as `level`. */
int lf_config_set_log(lf_config *config, lf_log_level level, lf_log_fn hook, void *user);

/* The parts of a record. Its strings last until the hook returns. */
lf_log_level lf_log_record_level(const lf_log_record *record);
const char *lf_log_record_message(const lf_log_record *record);
const char *lf_log_record_lock(const lf_log_record *record);   /* NULL if about no lock */
int64_t lf_log_record_token(const lf_log_record *record);      /* 0 if none */
const char *lf_log_record_holder(const lf_log_record *record); /* this client: host:pid and label */

/* ---- The client: one lease, kept alive by one thread ---- */

/* Starts the client's thread, and returns once a member has answered. Fails within connect-timeout,
 * with LF_EUNAVAILABLE, LF_EAUTH, LF_EINVAL, or LF_ECONFLICT for endpoints of different clusters.
 * LF_EBUSY while another client has the lease-file, and LF_EIO if it cannot be written. The config
 * is not used afterwards. */
int lf_client_open(const lf_config *config, lf_client **out);

/* Like lf_client_open, but returns without waiting for etcd, which need not be up yet. Waits and
 * observers cover that time. If waiting cannot help, they end with what lf_client_open would give.
 */
int lf_client_start(const lf_config *config, lf_client **out);

/* Takes the config's endpoints, credentials, discover and label, and keeps the lease and every
 * hold. Its other settings are ignored. After a failure nothing has changed. It does not wait for
 * etcd, so it cannot tell a wrong password or another cluster: open a second client with the config
 * first, to test it. */
int lf_client_reconfigure(lf_client *client, const lf_config *config);

/* Ends every hold, revokes the lease and frees the client, within connect-timeout. Other handles
 * stay valid until they are freed; their waits end with LF_ECANCELED. No callback starts
 * afterwards. A callback may call it. */
void lf_client_close(lf_client *client);

/* How long later calls wait for etcd if they take no timeout themselves, blocking or async: reads,
 * writes, releases, resignations, and each page of a listing. 0 restores the default, which is
 * connect-timeout. */
int lf_client_set_timeout(lf_client *client, int timeout_ms);

/* fork(2), at a moment when the client's thread holds no lock inside libcurl or OpenSSL, so that
 * the child can use them or open a client of its own. Gives the child's pid, 0 in the child, or a
 * code. */
int lf_client_fork(lf_client *client);

/* Readable while callbacks are due. Only poll it; take it out of your loop before the close. */
int lf_client_fd(const lf_client *client);

/* Waits up to the timeout for callbacks, and runs those that are due, in order, on this thread.
 * Gives 0 whether or not any ran; a signal ends the wait early. LF_EINVAL inside a callback, and
 * LF_ECANCELED if the client was closed meanwhile. */
int lf_client_dispatch(lf_client *client, int timeout_ms);

/* "gateway" or "grpc". */
const char *lf_client_transport(const lf_client *client);

/* The client's lease, or 0: it takes one with its first request, and another after a loss. */
int64_t lf_client_lease(lf_client *client);

/* The TTL that etcd granted, which may be above the setting; the setting before the first grant. */
int64_t lf_client_ttl_ms(lf_client *client);

/* ---- Events for callbacks ---- */

/* Later releases may add types: ignore those you do not know. */
typedef enum {
    LF_EVENT_WAITING = 1,    /* the request stands in the queue behind others */
    LF_EVENT_ACQUIRED,       /* an async acquire succeeded */
    LF_EVENT_ELECTED,        /* a term has begun */
    LF_EVENT_FAILED,         /* an async acquire, a campaign or a watch cannot go on */
    LF_EVENT_AT_RISK,        /* renewals are failing; see lf_event_remaining_ms */
    LF_EVENT_SAFE,           /* they work again */
    LF_EVENT_LOST,           /* the hold or term has ended, for good; see lf_event_loss */
    LF_EVENT_RELEASED,       /* an async release or resignation is done; see lf_event_code */
    LF_EVENT_LEADER,         /* to an observer: the leader or its value has changed */
    LF_EVENT_DONE,           /* an async commit or transfer has ended; see lf_event_code */
    LF_EVENT_LEADER_UNKNOWN, /* to an observer: etcd has not confirmed the last report for a TTL */
    LF_EVENT_WANTED,         /* someone waits behind this hold; see lf_lock_set_notify_wanted */
    LF_EVENT_ETCD_LOST,      /* to a client: no member answers, or etcd has no leader */
    LF_EVENT_ETCD_REGAINED,  /* to a client: etcd answers again */
    LF_EVENT_RESET,          /* to a watch: forget its keys, for a listing follows */
    LF_EVENT_KEYS,           /* a page of it, or a revision's changes; see lf_event_result */
    LF_EVENT_SYNCED,         /* the listing is whole, and changes follow */
    LF_EVENT_DRAIN,          /* to a leader: finish the work, then call lf_election_drained */
    LF_EVENT_RESUME          /* to a drained leader: the transfer is off, and the term goes on */
} lf_event_type;

/* Why a hold or a term has ended. */
typedef enum {
    LF_LOSS_NONE,
    LF_LOSS_DEADLINE,        /* no renewal was confirmed in time */
    LF_LOSS_LEASE_GONE,      /* etcd expired the lease, or someone revoked it */
    LF_LOSS_KEY_DELETED,     /* someone broke the lock */
    LF_LOSS_HOLD_LIMIT,      /* see lf_lock_set_max_hold */
    LF_LOSS_CLUSTER_CHANGED, /* another cluster id, or a revision that went back */
    LF_LOSS_TRANSFERRED      /* the leader has drained, and made way; see lf_transfer */
} lf_loss;

/* Runs inside lf_client_dispatch, and may call anything else. The event is borrowed. */
typedef void (*lf_event_fn)(const lf_event *event, void *user);

/* What happened, and to which lock. An event's strings last until the callback returns. */
lf_event_type lf_event_get_type(const lf_event *event);
const char *lf_event_name(const lf_event *event); /* the lock's first name; empty for a client */

/* The handle whose callback is running, if it is of that kind; else NULL. */
lf_lock *lf_event_lock(const lf_event *event);
lf_election *lf_event_election(const lf_event *event);
lf_observer *lf_event_observer(const lf_event *event);
lf_shards *lf_event_shards(const lf_event *event);

/* The shard that the event is about, or -1. lf_event_name then gives that shard's lock. */
int lf_event_shard(const lf_event *event);

/* The token of the hold or term that the event is about. For LF_EVENT_LEADER, 0 if nobody leads. */
int64_t lf_event_token(const lf_event *event);

/* For LF_EVENT_FAILED, LF_EVENT_RELEASED and LF_EVENT_DONE: what the blocking call would have
 * returned. If it is not 0, lf_last_error() has the story during the callback. */
int lf_event_code(const lf_event *event);

/* For LF_EVENT_LOST: the reason. */
lf_loss lf_event_loss(const lf_event *event);

/* The reason in words. The string is static. */
const char *lf_loss_text(lf_loss loss);

/* From now to the hold's deadline as it was known at the event; 0 if there is none. */
int64_t lf_event_remaining_ms(const lf_event *event);

/* For LF_EVENT_LEADER: the value and a NUL, or NULL if nobody leads. size may be NULL.
 * LF_EVENT_LEADER_UNKNOWN repeats the token and value of the report that is in doubt. */
const char *lf_event_value(const lf_event *event, size_t *size);

/* The keys of a commit that has succeeded, or of a watch; else NULL. It is borrowed. */
const lf_result *lf_event_result(const lf_event *event);

/* Receives LF_EVENT_ETCD_LOST, with the cause in lf_last_error(), and LF_EVENT_ETCD_REGAINED, in
 * turn. While it has a callback, the client reads once a second. etcd is lost when that takes
 * connect-timeout or half the TTL, whichever is less. NULL ends that. */
int lf_client_set_callback(lf_client *client, lf_event_fn callback, void *user);

/* ---- Lock handles and their options ----
 *
 * The options give LF_EINVAL while the handle waits or holds. */

/* A reusable handle for one request at a time, for lf_lock_free; threads that compete use a handle
 * each. A name is any string of 1 to LF_NAME_MAX bytes. */
int lf_lock_new(lf_client *client, const char *name, lf_lock **out);

/* All names are taken together or not at all, under one token. Repeats are ignored. LF_ELIMIT past
 * LF_NAMES_MAX. */
int lf_lock_add_name(lf_lock *lock, const char *name);

/* Shared holds run side by side, and exclude all others. They have no token. */
int lf_lock_set_shared(lf_lock *lock, bool shared);

/* Up to `permits` (2 or more) holds run side by side, without a token; 0 undoes it. An acquire
 * gives LF_ECONFLICT if a request ahead has another number. A lock cannot be both shared and
 * counted. */
int lf_lock_set_permits(lf_lock *lock, int permits);

/* A thread that holds a name through a re-entrant handle takes it again through any re-entrant
 * handle of the client, with the same token. Each acquire needs a release on its own handle. For
 * the blocking calls only. Re-entry gives LF_ELOST after a loss, and LF_EDEADLOCK if it asks for
 * more than the thread holds: exclusive after shared, or further names. The first handle's hold
 * limit governs. */
int lf_lock_set_reentrant(lf_lock *lock, bool reentrant);

/* Each hold is lost this long after it began, unless it is extended; 0 means no limit. */
int lf_lock_set_max_hold(lf_lock *lock, int64_t limit_ms);

/* A hold hears LF_EVENT_WANTED when a request waits behind it, so that it can yield. It hears it
 * again only if all the waiters have left in between. */
int lf_lock_set_notify_wanted(lf_lock *lock, bool notify);

/* Receives the handle's events, inside lf_client_dispatch. Without a callback there are none. */
int lf_lock_set_callback(lf_lock *lock, lf_event_fn callback, void *user);

/* Gives up a hold or a wait without waiting for etcd. A wait on another thread ends with
 * LF_ECANCELED. Once it returns, the callback is not running, unless it is the caller. */
void lf_lock_free(lf_lock *lock);

/* ---- Taking, checking and releasing a lock ---- */

/* First come, first served. LF_EBUSY (a try) and LF_ETIMEDOUT mean that others hold or wait;
 * LF_EUNAVAILABLE means that etcd was out of reach, or too slow, when the time ran out. A wait
 * outlasts outages, and however short it is, it includes one try, which may take connect-timeout.
 * Also LF_ECANCELED, LF_EAUTH, LF_ENOSPACE, LF_ELIMIT, LF_ECONFLICT; LF_ESTALE while a restored
 * etcd would repeat tokens; LF_EINVAL if the handle waits or holds already. A lost hold needs no
 * release first. */
int lf_lock_acquire(lf_lock *lock, int timeout_ms);

/* Ends the hold at once, then waits for etcd. LF_ELOST if the hold had ended; LF_EINVAL if there
 * was none. After the client's timeout it gives LF_EUNAVAILABLE, and the client keeps trying. */
int lf_lock_release(lf_lock *lock);

/* Waits for ever, or for the timeout, and ends with LF_EVENT_ACQUIRED or LF_EVENT_FAILED. */
int lf_lock_acquire_async(lf_lock *lock);
int lf_lock_acquire_async_timed(lf_lock *lock, int timeout_ms);

/* Ends with LF_EVENT_RELEASED if it returns 0. The handle may acquire again at once. */
int lf_lock_release_async(lf_lock *lock);

/* From any thread: ends this wait, or else the next, with LF_ECANCELED. It never ends a hold. */
int lf_lock_cancel(lf_lock *lock);

/* As lf_lock_cancel, but without a wait it gives LF_ENOTFOUND and leaves the next one alone. */
int lf_lock_withdraw(lf_lock *lock);

/* Moves the hold limit to `limit_ms` from now. No I/O. LF_ELOST if the hold had ended. */
int lf_lock_extend(lf_lock *lock, int64_t limit_ms);

/* These read the clock themselves and take no mutex. Once false, they stay false for that hold.
 * lf_lock_holds also compares the token, which is 0 for every shared or counted hold. In a forked
 * child, lf_lock_held is false, and the other two tell of the parent's hold. */
bool lf_lock_held(const lf_lock *lock);
bool lf_lock_holds(const lf_lock *lock, int64_t token);
int64_t lf_lock_remaining_ms(const lf_lock *lock); /* to the deadline or hold limit; else 0 */

/* The token of the latest hold, kept after it ends. 0 before the first, and unless exclusive. In a
 * forked child it stays as it was at the fork. */
int64_t lf_lock_token(const lf_lock *lock);

/* Why the latest hold was lost. Just after a loss it may wait up to 500 ms for etcd to tell. */
lf_loss lf_lock_loss(lf_lock *lock);

/* ---- Leader election ---- */

/* A reusable handle for one candidate, for lf_election_free. */
int lf_election_new(lf_client *client, const char *name, lf_election **out);

/* Receives the candidate's events, inside lf_client_dispatch. Set it before the campaign. */
int lf_election_set_callback(lf_election *election, lf_event_fn callback, void *user);

/* Each term is lost this long after it began, and the candidate then stands again at the back. 0
 * means no limit. Set it before the campaign. */
int lf_election_set_max_hold(lf_election *election, int64_t limit_ms);

/* Stands as a candidate and returns at once. It stands again after each loss, until it resigns or
 * LF_EVENT_FAILED says why it cannot. LF_ELIMIT past LF_ELECTION_VALUE_MAX. */
int lf_election_campaign(lf_election *election, const void *value, size_t size);

/* Blocks until the campaign leads, and gives that term's token. LF_ETIMEDOUT, LF_EBUSY and
 * LF_EUNAVAILABLE are as for a lock, and leave it standing; LF_ECANCELED follows a resignation.
 * LF_EAUTH and LF_ENOSPACE end the campaign. */
int lf_election_wait(lf_election *election, int timeout_ms, int64_t *token);

/* Replaces the value, for this term and later ones. LF_ELOST unless that term is running;
 * LF_EUNKNOWN as for any fenced write. */
int lf_election_proclaim(lf_election *election, int64_t token, const void *value, size_t size);

/* The same, in the manner of lf_txn_commit_async. */
int lf_election_proclaim_async(lf_election *election, int64_t token, const void *value, size_t size,
                               lf_event_fn callback, void *user);

/* Ends the term, if there is one, and the campaign. Results are those of a lock's release. */
int lf_election_resign(lf_election *election);
int lf_election_resign_async(lf_election *election);

/* As lf_lock_holds and lf_lock_remaining_ms, for the term with that token. They work in a forked
 * child too. */
bool lf_election_leads(const lf_election *election, int64_t token);
int64_t lf_election_remaining_ms(const lf_election *election, int64_t token);

/* The token of the term that is running, or 0. Keep it for the work of that term. A forked child
 * gets 0 for terms that began after the fork. */
int64_t lf_election_token(const lf_election *election);

/* Why a term was last lost, as lf_lock_loss; the next term does not clear it. */
lf_loss lf_election_loss(lf_election *election);

/* As lf_lock_free: resigns without waiting for etcd. */
void lf_election_free(lf_election *election);

/* Asks who leads; LF_ENOTFOUND if nobody does. Free *value, which has a NUL after it, with free().
 * Any output may be NULL. */
int lf_leader_get(lf_client *client, const char *name, char **value, size_t *size, int64_t *token);

/* ---- Transfer of the lead ---- */

/* Lets lf_transfer take the lead from this candidate, which refuses otherwise. Set it before the
 * campaign. Its callback must then answer LF_EVENT_DRAIN. */
int lf_election_set_transferable(lf_election *election, bool transferable);

/* Answers LF_EVENT_DRAIN, once the work of that term has stopped. It does not block. Then comes
 * LF_EVENT_LOST, with LF_LOSS_TRANSFERRED if all went well, or LF_EVENT_RESUME. LF_ELOST unless
 * that term is running. */
int lf_election_drained(lf_election *election, int64_t token);

/* Hands the lead to the candidate with that value. With NULL it goes to the next in line, and a
 * silent candidate is passed over once its lease has ended. It gives 0 only once the target leads,
 * with its token in *token unless that is NULL. The timeout cannot be 0, and a negative one waits
 * for ever. LF_ENOTFOUND: no leader, or no such candidate. LF_EINVAL: several have that value.
 * LF_ECONFLICT: the leader refused, or it or the target has left. LF_ETIMEDOUT: a candidate did not
 * answer, or the drain did not end. LF_EBUSY: another transfer is under way. LF_EUNKNOWN: etcd went
 * out of reach after the leader was told to resign; before that, LF_EUNAVAILABLE. LF_EAUTH: the
 * user may not write under "<name>/". */
int lf_transfer(lf_client *client, const char *name, const void *value, size_t size, int timeout_ms,
                int64_t *token);

/* The same, in the manner of lf_txn_commit_async. lf_event_token gives the target's token. */
int lf_transfer_async(lf_client *client, const char *name, const void *value, size_t size,
                      int timeout_ms, lf_event_fn callback, void *user);

/* Reports the leader, then each change in order, as LF_EVENT_LEADER. Changes during a reconnect, or
 * behind 1,024 undispatched ones, merge into the newest. A report that etcd has not confirmed for a
 * TTL is followed by LF_EVENT_LEADER_UNKNOWN, and that by a new report. LF_EVENT_FAILED ends the
 * reports. The free waits for a running callback, unless that is the caller. */
int lf_observer_new(lf_client *client, const char *name, lf_event_fn callback, void *user,
                    lf_observer **out);
void lf_observer_free(lf_observer *observer);

/* ---- Shards spread over a group ----
 *
 * Shard i of the group NAME is the exclusive lock "NAME/i". The callback hears LF_EVENT_ACQUIRED
 * when the member gains one, LF_EVENT_WANTED when it is to stop and release it, and LF_EVENT_LOST,
 * LF_EVENT_AT_RISK and LF_EVENT_SAFE as for a lock. A member gains shards only while its client's
 * events are dispatched. */

/* Joins the group, and returns at once; a client joins a group once. The handle is for
 * lf_shards_free. LF_ELIMIT past LF_SHARDS_MAX. A member that cannot go on is asked to release its
 * shards, and then hears LF_EVENT_FAILED: with LF_ECONFLICT if the group has another count. */
int lf_shards_join(lf_client *client, const char *name, int count, lf_event_fn callback, void *user,
                   lf_shards **out);

/* Says that the work under that token has stopped, and ends the hold without waiting for etcd.
 * LF_ELOST if it had ended; call it after a loss too, so that a broken shard moves on at once. */
int lf_shards_release(lf_shards *shards, int shard, int64_t token);

/* As lf_election_leads and lf_election_remaining_ms, for the hold with that token. */
bool lf_shards_holds(const lf_shards *shards, int shard, int64_t token);
int64_t lf_shards_remaining_ms(const lf_shards *shards, int shard, int64_t token);

/* Leaves the group in good order: each shard hears LF_EVENT_WANTED, and after the last release the
 * member hears LF_EVENT_RELEASED. */
int lf_shards_leave(lf_shards *shards);

/* As lf_lock_free: gives up the membership and every shard at once. */
void lf_shards_free(lf_shards *shards);

/* ---- Fenced reads and writes of etcd's keys ----
 *
 * They take effect only while `token` holds `lock`, whichever client took it; else LF_ESTALE. With
 * a NULL lock and a token of 0, anyone may read. A key directly under "<lock>/", or under another
 * name that the client uses, is LF_EINVAL.
 *
 * A client's calls under one lock take effect in the order in which they were made, blocking or
 * async. They give LF_EUNAVAILABLE if etcd is out of reach until the timeout, and LF_EAUTH without
 * the permission. */

/* LF_ENOTFOUND for a missing key. Free *value, which has a NUL after it, with free(). */
int lf_kv_get(lf_client *client, const char *lock, int64_t token, const char *key, char **value,
              size_t *size);

/* After LF_EUNAVAILABLE nothing was written. A write is never repeated: LF_EUNKNOWN means that it
 * may have happened, or may yet while the token holds, even after later ones. LF_ENOSPACE leaves
 * the same doubt, since etcd applies the write that fills it. */
int lf_kv_put(lf_client *client, const char *lock, int64_t token, const char *key,
              const void *value, size_t size);
int lf_kv_delete(lf_client *client, const char *lock, int64_t token, const char *key);

/* The page is borrowed. A result other than 0 ends the listing, which returns it. */
typedef int (*lf_page_fn)(const lf_result *page, void *user);

/* Visits the keys that start with `prefix`, in order, as they all were at one revision. It holds
 * one page at a time; there is at least one, perhaps empty. LF_ECONFLICT if etcd compacts that
 * revision meanwhile: list again. lf_watch_new lists without blocking. */
int lf_kv_list(lf_client *client, const char *lock, int64_t token, const char *prefix,
               lf_page_fn visit, void *user);

/* ---- Several reads and writes as one step ---- */

/* A txn copies what it is given, may be committed again, and is for lf_txn_free. It writes a key at
 * most once. A step that is refused is left out, and the others stay. LF_ELIMIT past
 * LF_TXN_WRITES_MAX, LF_TXN_EXPECTS_MAX or LF_TXN_BYTES_MAX. */
int lf_txn_new(lf_txn **out);
int lf_txn_put(lf_txn *txn, const char *key, const void *value, size_t size);
int lf_txn_delete(lf_txn *txn, const char *key);
void lf_txn_free(lf_txn *txn);

/* Deletes every key that starts with `prefix`. If one of them is on a lease, as the keys of every
 * lock are, the commit does nothing and gives LF_EINVAL. */
int lf_txn_delete_prefix(lf_txn *txn, const char *prefix);

/* Adds the key to the result, after those of earlier gets. It sees the txn's earlier writes. */
int lf_txn_get(lf_txn *txn, const char *key);

/* The commit does nothing and gives LF_ECONFLICT unless the key was last written at that revision,
 * or with 0, unless it does not exist. */
int lf_txn_expect(lf_txn *txn, const char *key, int64_t revision);

/* Each commit ends within this time of its call. With 0, the client's timeout applies. */
int lf_txn_set_timeout(lf_txn *txn, int timeout_ms);

/* Both block, and are fenced as lf_kv_put is: LF_ESTALE, LF_EUNAVAILABLE, LF_EUNKNOWN, LF_ENOSPACE
 * and LF_EAUTH mean the same. Free *out with lf_result_free. */
int lf_txn_commit(const lf_txn *txn, lf_client *client, const char *lock, int64_t token);
int lf_txn_commit_result(const lf_txn *txn, lf_client *client, const char *lock, int64_t token,
                         lf_result **out);

/* Copies the txn, and returns at once. If it returns 0, it ends with one LF_EVENT_DONE to
 * `callback`, unless the client is closed first. Under one lock, those that succeed are reported in
 * order. The client's timeout starts again whenever etcd answers an earlier commit under that lock.
 * LF_ELIMIT past LF_ASYNC_MAX or LF_ASYNC_BYTES_MAX. */
int lf_txn_commit_async(const lf_txn *txn, lf_client *client, const char *lock, int64_t token,
                        lf_event_fn callback, void *user);

/* Ends the async commits with this `user` that still wait for etcd. Their LF_EVENT_DONE follows,
 * with LF_ECANCELED, or with LF_EUNKNOWN for a write that was already sent. */
int lf_client_cancel(lf_client *client, const void *user);

/* The revision of etcd that a result shows. For a commit, the keys that it wrote have it too. */
int64_t lf_result_revision(const lf_result *result);

/* Its keys. Each string has a NUL after it, and lasts as long as the result; size may be NULL. A
 * key that does not exist has a NULL value and a revision of 0, and so has an index past the end.
 */
size_t lf_result_count(const lf_result *result);
const char *lf_result_key(const lf_result *result, size_t index, size_t *size);
const char *lf_result_value(const lf_result *result, size_t index, size_t *size);
int64_t lf_result_key_revision(const lf_result *result, size_t index); /* of its last write */
void lf_result_free(lf_result *result);

/* ---- Watching the keys under a prefix ---- */

/* Returns at once, and waits for etcd for as long as that takes. The callback gets LF_EVENT_RESET,
 * LF_EVENT_KEYS for each page of a listing at one revision, and LF_EVENT_SYNCED. Then each revision
 * that changes such keys comes as one LF_EVENT_KEYS: whole, once and in order, also across
 * reconnects. A deleted key has a NULL value. If etcd has compacted what comes next, or was
 * restored, it starts over with LF_EVENT_RESET. Past LF_WATCH_BUFFER_BYTES it pauses, and loses
 * nothing.
 *
 * LF_EVENT_FAILED is the last event: LF_EAUTH, or LF_ESTALE once `token` no longer holds `lock`.
 * With a hold of this client, no other event is dispatched after the hold's end. With a NULL lock
 * and a token of 0, it is tied to no hold. The free waits for a running callback, unless that is
 * the caller. */
int lf_watch_new(lf_client *client, const char *lock, int64_t token, const char *prefix,
                 lf_event_fn callback, void *user, lf_watch **out);
void lf_watch_free(lf_watch *watch);

/* ---- Running a job once a period ----
 *
 * For timers that fire together on several hosts, as cron's do. Each host notes the time of the
 * tick, takes the lock, and calls lf_once_begin. The record is the key ".leasefence/once/<lock>".
 * The calls are fenced as lf_kv_put is, and so may give LF_ESTALE, LF_EUNAVAILABLE, LF_EUNKNOWN or
 * LF_EAUTH. They give LF_ECORRUPT for a damaged record. */

/* Ticks that are less than half a period apart count as the same. LF_EBUSY if some host has started
 * the job for this tick: skip it. Else it records the start, which spends the tick whatever becomes
 * of the job. */
int lf_once_begin(lf_client *client, const char *lock, int64_t token, int64_t period_ms,
                  int64_t tick_unix_ms);

/* Records how the job ended, as a number from 0 up. LF_ENOTFOUND unless this token began it. */
int lf_once_end(lf_client *client, const char *lock, int64_t token, int status);

/* The start that was recorded last; LF_ENOTFOUND if there is none. It needs no hold. *status is -1
 * until lf_once_end. Free *host with free(). Any output may be NULL. */
int lf_once_last(lf_client *client, const char *lock, int64_t *since_unix_ms, int64_t *token,
                 char **host, int *status);

/* Removes the record, even a damaged one, so that any tick may run again. */
int lf_once_clear(lf_client *client, const char *lock, int64_t token);

/* ---- Listing and breaking locks ----
 *
 * These calls block, and give LF_EUNAVAILABLE after connect-timeout without etcd, or LF_EAUTH. */

/* Who may hold beside a request. */
typedef enum {
    LF_MODE_EXCLUSIVE,
    LF_MODE_SHARED,
    LF_MODE_COUNTED
} lf_mode;

/* The request is borrowed. A result other than 0 ends the listing, which returns it. */
typedef int (*lf_request_fn)(const lf_request *request, void *user);

/* Visits every request, of any client, for the locks whose names start with `prefix`: a lock at a
 * time, in queue order. Memory is bounded by the longest queue. */
int lf_list(lf_client *client, const char *prefix, lf_request_fn visit, void *user);

/* The same for the one lock of that name. */
int lf_list_lock(lf_client *client, const char *name, lf_request_fn visit, void *user);

/* A request's place and kind. Its strings last until the visit returns. */
const char *lf_request_name(const lf_request *request);
size_t lf_request_position(const lf_request *request); /* 0 is the oldest */
size_t lf_request_queue_length(const lf_request *request);
bool lf_request_holds(const lf_request *request);
lf_mode lf_request_mode(const lf_request *request);
int lf_request_permits(const lf_request *request);

/* A request for several names holds none until it is admitted to all. If it is admitted to this
 * one, this gives another name that it waits for; else NULL. */
const char *lf_request_waits_for(const lf_request *request);

/* A stray key is ordinary data directly under "<name>/": it is not on the lease that a request's
 * key names. It holds nothing, but blocks the lock until lf_break removes it. Its value is not
 * read. lf_list visits only the oldest of a queue, and only where there are requests too. */
bool lf_request_stray(const lf_request *request);
const char *lf_request_key(const lf_request *request, size_t *size);

/* The key's create revision: an exclusive holder's token, and what lf_break takes. */
int64_t lf_request_revision(const lf_request *request);

/* The key's lease, and its value as stored. */
int64_t lf_request_lease(const lf_request *request);
int64_t lf_request_lease_remaining_s(const lf_request *request); /* -1 if etcd does not tell */
const char *lf_request_value(const lf_request *request, size_t *size);

/* Who asked, and when. NULL or 0 for candidates, and for requests of other lock clients. */
const char *lf_request_host(const lf_request *request);
int64_t lf_request_pid(const lf_request *request);
const char *lf_request_label(const lf_request *request);
int64_t lf_request_since_unix_ms(const lf_request *request);

/* Removes the request or stray key with that revision. A holder loses its hold at once, but keeps
 * its place until it releases or its deadline has passed. The call waits for that: for up to the
 * holder's TTL and a second. LF_ESTALE if no request has that revision; LF_ENOTFOUND if there is
 * none at all. */
int lf_break(lf_client *client, const char *name, int64_t token);

/* The same for a holder that is known to be dead: its successor starts at once. */
int lf_break_now(lf_client *client, const char *name, int64_t token);

/* Revokes another client's lease, for a supervisor that knows that its process is dead. */
int lf_lease_revoke(lf_client *client, int64_t lease);

/* Revokes the lease in `path`, the lease-file of a client on this host, if that process and its
 * forked children are dead. 0 also if no lease is left. While one of them lives, even frozen, it
 * gives LF_EBUSY, or with `wait` blocks. Nothing is revoked with LF_ENOTFOUND (no such file),
 * LF_ECORRUPT (damaged), or LF_ECONFLICT (a copy, or of another boot or cluster). It opens a client
 * of its own, and ignores the config's lease-file. */
int lf_reap(const lf_config *config, const char *path, bool wait);

/* The descriptor of the client's lease-file; LF_ENOTFOUND if it has none. Until the client is
 * closed, a process that has a duplicate of it keeps the lease from being reaped. It is closed on
 * exec. Only duplicate it. */
int lf_client_lease_file_fd(lf_client *client);

/* ---- Health and statistics ---- */

/* Measures the member that the client is using, for lf_server_free. It takes and revokes a lease of
 * its own. LF_EUNAVAILABLE after connect-timeout without etcd. */
int lf_server_inspect(lf_client *client, lf_server **out);
const char *lf_server_version(const lf_server *server); /* NULL if etcd does not tell this user */
uint64_t lf_server_cluster_id(const lf_server *server);
int64_t lf_server_round_trip_us(const lf_server *server);
int64_t lf_server_granted_ttl_ms(const lf_server *server);
int64_t lf_server_write_us(const lf_server *server); /* one write, through the disks of a quorum */
uint64_t lf_server_member_id(const lf_server *server);
int64_t lf_server_revision(const lf_server *server);
bool lf_server_is_grpc_proxy(const lf_server *server);

/* The voting members that it lists, or 0; and their first 16 client URLs, then NULL. */
size_t lf_server_member_count(const lf_server *server);
const char *lf_server_advertised_url(const lf_server *server, size_t index);

/* Why `discover` would not use that URL with this client's settings, or NULL. */
const char *lf_server_advertised_objection(const lf_server *server, size_t index);

void lf_server_free(lf_server *server);

/* After a restore: raises etcd's revision above `past`, and gives it in *revision unless that is
 * NULL. It writes the key "<prefix>.leasefence/advance" once for each revision, and deletes it at
 * the end; `prefix` may be NULL. Calls on several threads share the work. LF_ELIMIT if the gap is
 * above LF_ADVANCE_MAX. */
int lf_server_advance(lf_client *client, const char *prefix, int64_t past, int64_t *revision);

/* Counted since the client was opened. Later releases may add more. */
typedef enum {
    LF_STAT_ACQUISITIONS,
    LF_STAT_WAITS,      /* requests that found others ahead */
    LF_STAT_ACQUIRE_US, /* from request to grant, summed over the acquisitions */
    LF_STAT_HELD,       /* at present */
    LF_STAT_LOSSES_DEADLINE,
    LF_STAT_LOSSES_LEASE_GONE,
    LF_STAT_LOSSES_KEY_DELETED,
    LF_STAT_LOSSES_HOLD_LIMIT,
    LF_STAT_LOSSES_CLUSTER_CHANGED,
    LF_STAT_RENEWALS,
    LF_STAT_RENEWAL_FAILURES,
    LF_STAT_RENEWAL_US,      /* round trips, summed over the renewals */
    LF_STAT_RENEWAL_LAST_US, /* the latest one */
    LF_STAT_MEMBER_CHANGES,
    LF_STAT_WAITING, /* requests that are not granted yet, at present */
    LF_STAT_HOLDS_ENDED,
    LF_STAT_HELD_US,       /* summed over the holds that have ended */
    LF_STAT_FAILURES_BUSY, /* this and the rest: acquires and campaigns that failed */
    LF_STAT_FAILURES_TIMED_OUT,
    LF_STAT_FAILURES_UNAVAILABLE,
    LF_STAT_FAILURES_CANCELED,
    LF_STAT_FAILURES_OTHER
} lf_stat;

/* Reads one statistic, without I/O. */
int lf_client_stat(lf_client *client, lf_stat stat, int64_t *out);

/* All statistics in Prometheus's text format. Free *text with free(). */
int lf_client_metrics(lf_client *client, char **text);

#ifdef __cplusplus
}
#endif

#endif
