/* Counts of what runs have exercised: a clean run means little unless each of these occurred. */
#ifndef SIMULATION_TALLY_H
#define SIMULATION_TALLY_H

#include <stdint.h>

#define TALLIES(X)                                                                                 \
    X(REQUEST_DROPPED, "requests dropped")                                                         \
    X(REPLY_DROPPED, "replies dropped")                                                            \
    X(MESSAGE_DELAYED, "messages delayed")                                                         \
    X(REPLY_REORDERED, "replies that overtook another")                                            \
    X(REQUEST_REPEATED, "requests delivered twice")                                                \
    X(CONNECTION_RESET, "connections reset")                                                       \
    X(LATE_WRITE, "writes that landed after their call had ended")                                 \
    X(LINK_CUT, "links cut")                                                                       \
    X(CLIENT_PAUSED, "clients paused")                                                             \
    X(CLIENT_CRASHED, "clients crashed")                                                           \
    X(CLIENT_CLOSED, "clients closed in mid-work")                                                 \
    X(CLOCK_DRIFTED, "clients with a drifting clock")                                              \
    X(ALLOCATION_FAILED, "allocations failed")                                                     \
    X(MEMBER_KILLED, "members killed")                                                             \
    X(MEMBER_FROZEN, "members frozen")                                                             \
    X(MEMBER_ISOLATED, "members isolated")                                                         \
    X(SERVED_SLOWLY, "requests that waited for a slow disk or login")                              \
    X(OVERLOADED, "writes turned away by an overloaded member")                                    \
    X(LEADER_CHANGED, "raft elections")                                                            \
    X(FALSE_RENEWAL, "keepalives acknowledged by a deposed leader")                                \
    X(RACING_RENEWAL, "keepalives acknowledged for a revoked lease")                               \
    X(STALE_READ, "stale reads")                                                                   \
    X(EARLY_REVOKE, "leases revoked early")                                                        \
    X(LEASE_EXPIRED, "leases expired")                                                             \
    X(KEY_BROKEN, "keys deleted from outside")                                                     \
    X(KEY_REPLACED, "keys deleted and made again from outside")                                    \
    X(READ_COMPACTED, "reads of a compacted revision")                                             \
    X(EVENT_LOST, "watch events lost")                                                             \
    X(WATCH_SILENCED, "watches gone silent")                                                       \
    X(WATCH_BROKEN, "watches broken")                                                              \
    X(WATCH_RESTARTED, "watches restarted with a gap")                                             \
    X(RESTORED, "restores")                                                                        \
    X(TOKEN_STALE, "stale auth tokens")                                                            \
    X(DENIED, "requests denied")                                                                   \
    X(NO_SPACE, "writes refused for lack of space")                                                \
    X(GRANT_EXCLUSIVE, "exclusive holds")                                                          \
    X(GRANT_SHARED, "shared holds")                                                                \
    X(GRANT_COUNTED, "counted holds")                                                              \
    X(GRANT_SEVERAL, "holds of several names")                                                     \
    X(GRANT_TERM, "terms of an election")                                                          \
    X(GRANT_AFTER_WAIT, "holds that had waited")                                                   \
    X(GRANT_BESIDE, "holds beside another, by right")                                              \
    X(GRANT_OVERLAP, "holds that overlapped after etcd or an outsider removed a key")              \
    X(FOREIGN_REQUEST, "stray keys")                                                               \
    X(BATCH, "txns that carried several joins")                                                    \
    X(PAGE, "further pages read")                                                                  \
    X(INCREMENTAL_READ, "reads of new keys only")                                                  \
    X(READ_AHEAD, "reads of the keys ahead only")                                                  \
    X(NEWEST_READ, "reads of the newest keys only")                                                \
    X(ONE_KEY_WATCH, "watches on one key of a long queue")                                         \
    X(REJOINED, "waiters that joined again")                                                       \
    X(KEY_PASSED_ON, "spare keys passed on")                                                       \
    X(KEY_REUSED, "keys used again")                                                               \
    X(OWNERLESS_KEY, "keys that landed without an owner")                                          \
    X(BUSY, "tries that found the lock held")                                                      \
    X(TIMED_OUT, "waits timed out")                                                                \
    X(CANCELED, "waits cancelled")                                                                 \
    X(CONFLICT, "requests with the wrong number of permits")                                       \
    X(SPENT_TOKEN, "requests refused because tokens would repeat")                                 \
    X(ABANDONED, "requests abandoned")                                                             \
    X(RELEASED, "releases confirmed")                                                              \
    X(EXTENDED, "hold limits extended")                                                            \
    X(AT_RISK, "holds at risk")                                                                    \
    X(SAFE_AGAIN, "holds safe again")                                                              \
    X(LOSS_DEADLINE, "losses to the deadline")                                                     \
    X(LOSS_LEASE_GONE, "losses of the lease")                                                      \
    X(LOSS_KEY_DELETED, "losses of a key")                                                         \
    X(LOSS_HOLD_LIMIT, "losses to the hold limit")                                                 \
    X(LOSS_CLUSTER_CHANGED, "losses to a change of cluster")                                       \
    X(LOSS_TRANSFERRED, "terms ended by a transfer")                                               \
    X(RENEWAL_TOO_LATE, "deadlines not moved, as the holder had seen them pass")                   \
    X(LEADER_REPORTED, "leaders reported to observers")                                            \
    X(LEADER_READ, "leaders read")                                                                 \
    X(LISTED, "queues listed")                                                                     \
    X(LEADER_UNKNOWN, "leaders in doubt")                                                          \
    X(WANTED, "holds wanted")                                                                      \
    X(SHARD_GAINED, "shards gained")                                                               \
    X(SHARD_ASKED, "shards that were to be given up")                                              \
    X(SHARD_LOST, "shards lost")                                                                   \
    X(SHARDS_SETTLED, "groups that settled")                                                       \
    X(KEY_MOVED, "holders' keys moved")                                                            \
    X(BROKEN, "locks broken")                                                                      \
    X(TRANSFERRED, "transfers that succeeded")                                                     \
    X(TRANSFER_FAILED, "transfers that failed")                                                    \
    X(MADE_ROOM, "candidates told to make room")                                                   \
    X(RESUMED, "drained leaders that resumed")                                                     \
    X(REAPED, "leases of crashed clients reaped")                                                  \
    X(ADVANCED, "advances of the revision")                                                        \
    X(INSPECTED, "members inspected")                                                              \
    X(PROCLAIMED, "values proclaimed")                                                             \
    X(GUARDED_WRITE, "writes that the guard accepted")                                             \
    X(GUARD_REFUSED, "stale writes that the guard refused")                                        \
    X(COMMITS_SHARED, "commits that shared a revision")                                            \
    X(COMMIT_CANCELED, "commits cancelled before they were sent")                                  \
    X(EXPECTATION_FAILED, "expectations that failed")                                              \
    X(PREFIX_DELETE_REFUSED, "deletes by prefix that would have reached a lock")                   \
    X(CHANGE_WATCHED, "revisions reported to watches on a prefix")                                 \
    X(WATCH_STARTED_OVER, "watches on a prefix that started over")                                 \
    X(WATCH_ENDED_WITH_HOLD, "watches on a prefix that ended with their hold")                     \
    X(FENCED_WRITE, "fenced writes to etcd")                                                       \
    X(FENCE_REFUSED, "fenced calls that etcd refused")                                             \
    X(FENCED_UNKNOWN, "fenced writes of unknown outcome")

#define TALLY_ENUMERATOR(name, text) TALLY_##name,
enum tally {
    TALLIES(TALLY_ENUMERATOR) TALLY_KINDS
};

extern uint64_t tallies[TALLY_KINDS];

static inline void tally(enum tally kind)
{
    tallies[kind]++;
}

const char *tally_text(enum tally kind);

#endif
