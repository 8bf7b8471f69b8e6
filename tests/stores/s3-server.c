#include "s3-server.h"

#include "harness/process.h"
#include "harness/support.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const char *path_in(const struct s3_server *server, const char *name)
{
    return format_text("%s/%s", server->directory, name);
}

static const char *request(const struct s3_server *server, const char *method, const char *path,
                           const char *body, int *status)
{
    static const char credentials[] = S3_KEY_ID ":" S3_SECRET;
    const char *const *argv =
        argv_join(ARGV("curl", "-q", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u",
                       credentials, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", method,
                       format_text("%s/%s", server->endpoint, path)),
                  body ? ARGV("--data-raw", body) : NULL);
    return process_run(
        argv_join(argv, server->certificate ? ARGV("--cacert", server->certificate) : NULL),
        status);
}

const char *s3_plain(const struct s3_server *server, const char *method, const char *path,
                     const char *body)
{
    return request(server, method, path, body, NULL);
}

static bool serves(const struct s3_server *server)
{
    if (access(path_in(server, "failed"), F_OK) == 0) {
        harness_fail("MinIO did not start:\n%s", file_text(path_in(server, "log")));
    }
    int status;
    request(server, "GET", "", NULL, &status);
    return status == 0;
}

bool s3_server_start(bool tls, struct s3_server *out)
{
    const char *programs = conda_programs("minio-server");
    if (!programs) {
        return false;
    }
    *out = (struct s3_server){.port = port_reserve(), .directory = scratch_dir()};
    out->endpoint = format_text("%s://127.0.0.1:%d", tls ? "https" : "http", out->port);
    if (tls) {
        out->certificate = path_in(out, "public.crt");
        process_run(ARGV("openssl", "req", "-config", "/dev/null", "-x509", "-newkey", "ec",
                         "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", "2", "-subj",
                         "/CN=store", "-addext", "subjectAltName=IP:127.0.0.1", "-out",
                         out->certificate, "-keyout", path_in(out, "private.key")),
                    NULL);
    }
    /* The loop starts the server again after a test, in a process of its own, has killed it. */
    static const char loop[] = "while setpriv --pdeathsig KILL \"$@\" & echo $! >\"$0/pid\"; "
                               "wait $!; [ $? = 137 ]; do :; done; touch \"$0/failed\"";
    process_start(ARGV("sh", "-c", loop, out->directory, format_text("%s/minio", programs),
                       "server", "--address", format_text("127.0.0.1:%d", out->port), "--certs-dir",
                       out->directory, path_in(out, "data")),
                  &(struct process_options){
                      .output = path_in(out, "log"),
                      .environment =
                          ARGV(format_text("HOME=%s", out->directory),
                               format_text("MINIO_ROOT_USER=%s", S3_KEY_ID),
                               format_text("MINIO_ROOT_PASSWORD=%s", S3_SECRET), "MINIO_UPDATE=off",
                               "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off")});
    WAIT_UNTIL(serves(out));
    return true;
}

void s3_server_crash(const struct s3_server *server)
{
    const pid_t pid = (pid_t)strtol(file_text(path_in(server, "pid")), NULL, 10);
    if (pid <= 0 || kill(pid, SIGKILL) != 0) {
        harness_fail("cannot kill MinIO");
    }
    WAIT_UNTIL(!process_alive(pid));
    WAIT_UNTIL(serves(server));
}

void s3_use_endpoint(const char *endpoint)
{
    setenv("AWS_ENDPOINT_URL", endpoint, 1);
    setenv("AWS_ACCESS_KEY_ID", S3_KEY_ID, 1);
    setenv("AWS_SECRET_ACCESS_KEY", S3_SECRET, 1);
}
