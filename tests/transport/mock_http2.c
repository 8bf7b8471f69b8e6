#include "mock_http2.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#define FRAME_HEADER_SIZE 9

struct mock_server mock_start(void)
{
    const int port = port_reserve();
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int yes = 1;
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    ck_assert_int_eq(bind(listener, (const struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(listener, SOMAXCONN), 0);
    return (struct mock_server){listener, driver_open(format_text("http://127.0.0.1:%d", port))};
}

struct mock_connection mock_accept(struct mock_server server)
{
    int fd;
    DRIVE_UNTIL(server.driver, (fd = accept4(server.listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    return (struct mock_connection){server.driver, fd};
}

struct mock_connection mock_accept_http2(struct mock_server server, struct bytes settings)
{
    const struct mock_connection connection = mock_accept(server);
    ck_assert_str_eq(mock_read(connection, NGHTTP2_CLIENT_MAGIC_LEN).data, NGHTTP2_CLIENT_MAGIC);
    mock_send(connection, (struct mock_frame){NGHTTP2_SETTINGS, .payload = settings});
    mock_send(connection, (struct mock_frame){NGHTTP2_SETTINGS, .flags = NGHTTP2_FLAG_ACK});
    return connection;
}

struct bytes mock_read(struct mock_connection connection, size_t size)
{
    char *data = harness_alloc(size + 1);
    for (size_t have = 0; have < size;) {
        ssize_t got;
        DRIVE_UNTIL(connection.driver, (got = read(connection.fd, data + have, size - have)) >= 0);
        ck_assert_msg(got > 0, "the client hung up");
        have += (size_t)got;
    }
    return (struct bytes){data, size};
}

void mock_write(struct mock_connection connection, struct bytes bytes)
{
    while (bytes.size) {
        ssize_t sent;
        DRIVE_UNTIL(connection.driver,
                    (sent = send(connection.fd, bytes.data, bytes.size, MSG_NOSIGNAL)) >= 0 ||
                        errno != EAGAIN);
        if (sent < 0) {
            return; /* the client has had enough */
        }
        bytes = (struct bytes){bytes.data + sent, bytes.size - (size_t)sent};
    }
}

struct mock_frame mock_next_frame(struct mock_connection connection)
{
    const char *header = mock_read(connection, FRAME_HEADER_SIZE).data;
    uint32_t size_and_type;
    uint32_t stream;
    memcpy(&size_and_type, header, 4);
    memcpy(&stream, header + 5, 4);
    return (struct mock_frame){(uint8_t)header[3], (uint8_t)header[4], ntohl(stream),
                               mock_read(connection, ntohl(size_and_type) >> 8)};
}

struct mock_frame mock_await(struct mock_connection connection, uint8_t type)
{
    struct mock_frame frame;
    do {
        frame = mock_next_frame(connection);
    } while (frame.type != type);
    return frame;
}

void mock_send(struct mock_connection connection, struct mock_frame frame)
{
    char header[FRAME_HEADER_SIZE];
    const uint32_t size_and_type = htonl((uint32_t)frame.payload.size << 8 | frame.type);
    const uint32_t stream = htonl(frame.stream);
    memcpy(header, &size_and_type, 4);
    header[4] = (char)frame.flags;
    memcpy(header + 5, &stream, 4);
    mock_write(connection, (struct bytes){header, sizeof header});
    mock_write(connection, frame.payload);
}

void mock_answer(struct mock_connection connection, uint32_t stream)
{
    mock_send(connection, (struct mock_frame){NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, stream,
                                              LITERAL(GRPC_HEADERS)});
    mock_send(connection, (struct mock_frame){NGHTTP2_DATA, 0, stream, LITERAL(SOUND_REPLY)});
    mock_send(connection, (struct mock_frame){NGHTTP2_HEADERS,
                                              NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM,
                                              stream, LITERAL(GRPC_STATUS("0"))});
}

void mock_await_close(struct mock_connection connection)
{
    char ignored[4096];
    ssize_t got;
    DRIVE_UNTIL(connection.driver, (got = read(connection.fd, ignored, sizeof ignored)) == 0 ||
                                       (got < 0 && errno != EAGAIN));
    close(connection.fd);
}
