#include "etcd/grpc/pool.h"

/* Writes stay on the main connection while its unanswered requests come to no more than this. */
#define MAIN_BYTES_MAX ((size_t)32 << 10)

/* If the server limits a connection's streams, writes leave this many to renewals and watches. */
#define MAIN_STREAMS_RESERVED 3

static struct grpc_connection *connection_of(struct list *link)
{
    return CONTAINER_OF(link, struct grpc_connection, link);
}

int lfi_pool_open(struct grpc_pool *pool, const struct transport_options *options)
{
    pool->options = options;
    list_init(&pool->connections);
    list_init(&pool->ready);
    return lfi_poller_open(&pool->poller);
}

void lfi_pool_close(struct grpc_pool *pool)
{
    LIST_EACH (link, &pool->connections) {
        lfi_connection_close(connection_of(link));
    }
    lfi_poller_close(&pool->poller);
}

static bool is_usable(const struct grpc_connection *connection)
{
    return connection && !connection->session.retired && !connection->superseded;
}

static bool would_crowd(const struct grpc_connection *main, const struct grpc_stream *write)
{
    size_t bytes = write->request.size;
    if (!is_usable(main)) {
        return bytes > MAIN_BYTES_MAX;
    }
    size_t streams = 1 + MAIN_STREAMS_RESERVED;
    const struct list *const lists[] = {&main->session.unsent, &main->session.started};
    for (size_t i = 0; i < 2; i++) {
        LIST_EACH (link, lists[i]) {
            const struct grpc_stream *other = CONTAINER_OF(link, struct grpc_stream, link);
            bytes += other->rpc == RPC_WATCH ? 0 : other->request.size;
            streams++;
        }
    }
    return bytes > MAIN_BYTES_MAX ||
           streams > nghttp2_session_get_remote_settings(main->session.nghttp2,
                                                         NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

bool lfi_pool_start(struct grpc_pool *pool, struct grpc_stream *stream, size_t member, bool writes)
{
    struct member_connections *own = &pool->members[member];
    struct grpc_connection **chosen =
        writes && would_crowd(own->main, stream) ? &own->bulk : &own->main;
    if (!is_usable(*chosen)) {
        if (*chosen) {
            lfi_easy_blame_address(&(*chosen)->easy);
        }
        *chosen = lfi_connection_open(pool->poller.multi, pool->options, member, &own->history,
                                      &pool->ready);
        if (!*chosen) {
            return false;
        }
        list_append(&pool->connections, &(*chosen)->link);
    }
    if (!(*chosen)->asked_ms) {
        (*chosen)->asked_ms = lfi_poller_now_ms();
    }
    lfi_session_start(&(*chosen)->session, stream);
    return true;
}

static struct member_connections *member_of(struct grpc_pool *pool,
                                            const struct grpc_session *session)
{
    return &pool->members[session->endpoint - pool->options->endpoints];
}

/* A slow handshake may yet succeed, so the calls that wait for it go on waiting. */
static void leave(struct grpc_connection *connection, const char *cause)
{
    if (connection->session.established) {
        lfi_session_retire(&connection->session, cause);
    } else if (is_usable(connection)) {
        connection->superseded = true;
        lfi_session_drop_unsent_watches(&connection->session, cause);
    }
}

/* What ails the main connection may ail the other, at the cost of a timeout. */
static void leave_with_bulk(struct grpc_pool *pool, struct grpc_connection *connection,
                            const char *cause)
{
    const struct member_connections *own = member_of(pool, &connection->session);
    leave(connection, cause);
    if (connection == own->main && own->bulk) {
        leave(own->bulk, cause);
    }
}

void lfi_pool_leave_server(struct grpc_pool *pool, const struct grpc_stream *stream)
{
    struct grpc_connection *connection =
        CONTAINER_OF(stream->session, struct grpc_connection, session);
    if (is_usable(connection) && stream->id &&
        lfi_dial_history_may_leave(connection->easy.history, lfi_poller_now_ms())) {
        leave_with_bulk(pool, connection, "the member does not serve requests");
    }
}

void lfi_pool_note_unanswered(struct grpc_pool *pool, const struct grpc_stream *stream)
{
    struct grpc_connection *connection =
        CONTAINER_OF(stream->session, struct grpc_connection, session);
    const int64_t since_ms = !connection->session.established ? connection->handshake_began_ms
                             : connection->asked_ms           ? connection->asked_ms
                                                              : connection->heard_ms;
    if (since_ms && lfi_poller_now_ms() - since_ms > stream->timeout_ms / 2) {
        leave_with_bulk(pool, connection, CAUSE_SILENCE);
    }
}

/* If a superseded handshake ends before that of its successor, the link was only slow. */
static void take_back(struct grpc_pool *pool, struct grpc_connection *connection)
{
    struct member_connections *own = member_of(pool, &connection->session);
    if (!is_usable(own->main) || !own->main->session.established) {
        if (own->main) {
            leave(own->main, CAUSE_SILENCE);
        }
        connection->superseded = false;
        own->bulk = own->bulk == connection ? NULL : own->bulk;
        own->main = connection;
    }
}

static void close_finished(struct grpc_pool *pool)
{
    LIST_EACH (link, &pool->connections) {
        struct grpc_connection *connection = connection_of(link);
        const struct grpc_session *session = &connection->session;
        if (connection->superseded && session->established && !session->retired) {
            take_back(pool, connection);
        }
        if (is_usable(connection)) {
            continue;
        }
        lfi_easy_blame_address(&connection->easy);
        if (list_empty(&session->unsent) && list_empty(&session->started)) {
            struct member_connections *own = member_of(pool, session);
            own->main = own->main == connection ? NULL : own->main;
            own->bulk = own->bulk == connection ? NULL : own->bulk;
            lfi_connection_close(connection);
        }
    }
}

bool lfi_pool_turn(struct grpc_pool *pool, int64_t deadline_ms)
{
    struct pollfd sockets[POLLER_OWN_SOCKETS_MAX];
    struct grpc_connection *owners[POLLER_OWN_SOCKETS_MAX];
    size_t count = 0;
    close_finished(pool);
    int64_t now_ms = lfi_poller_now_ms();
    LIST_EACH (link, &pool->connections) {
        const struct pollfd socket = lfi_connection_send(connection_of(link), now_ms, &deadline_ms);
        if (socket.fd >= 0 && count < POLLER_OWN_SOCKETS_MAX) {
            owners[count] = connection_of(link);
            sockets[count++] = socket;
        }
    }
    const bool woken =
        lfi_poller_turn(&pool->poller, list_empty(&pool->ready) ? deadline_ms : 0, sockets, count);
    now_ms = lfi_poller_now_ms();
    for (size_t i = 0; i < count; i++) {
        if (sockets[i].revents & ~POLLOUT || owners[i]->has_unread_input) {
            lfi_connection_receive(owners[i], now_ms);
        }
    }
    CURLcode result;
    for (void *dialed; (dialed = lfi_poller_next_finished(&pool->poller, &result));) {
        lfi_connection_dialed(dialed, result);
    }
    return woken;
}

struct grpc_stream *lfi_pool_next_ready(struct grpc_pool *pool)
{
    struct list *link = list_pop(&pool->ready);
    return link ? CONTAINER_OF(link, struct grpc_stream, ready_link) : NULL;
}
