#include "credentials.h"

#include "process.h"
#include "support.h"

static struct certificate issue(const struct cluster *cluster, const char *name,
                                const char *subject, const char *const *extra)
{
    const struct certificate made = {.cert = format_text("%s/%s.crt", cluster->directory, name),
                                     .key = format_text("%s/%s.key", cluster->directory, name)};
    process_run(argv_join(ARGV("openssl", "req", "-config", "/dev/null", "-x509", "-newkey", "ec",
                               "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-days", "2",
                               "-subj", subject, "-out", made.cert, "-keyout", made.key),
                          extra),
                NULL);
    return made;
}

/* The server needs the clientAuth usage too, because its gateway dials it. */
static struct certificate issue_leaf(const struct cluster *cluster, const char *name,
                                     const char *subject)
{
    return issue(cluster, name, subject,
                 ARGV("-CA", cluster->cacert, "-CAkey",
                      format_text("%s/ca.key", cluster->directory), "-addext",
                      "extendedKeyUsage=serverAuth,clientAuth", "-addext",
                      "subjectAltName=IP:127.0.0.1,IP:::1"));
}

struct certificate cluster_certificate(const struct cluster *cluster, const char *common_name)
{
    if (!cluster->cacert) {
        harness_fail("a certificate needs a cluster with the option tls");
    }
    if (!common_name) {
        return cluster->client;
    }
    return issue_leaf(cluster, format_text("user-%s", common_name),
                      format_text("/CN=%s", common_name));
}

static const char *const *prepare_tls(struct cluster *cluster)
{
    cluster->cacert = issue(cluster, "ca", "/CN=test authority",
                            ARGV("-addext", "basicConstraints=critical,CA:TRUE"))
                          .cert;
    cluster->server = issue_leaf(cluster, "server", "/O=server");
    cluster->client = issue_leaf(cluster, "client", "/O=client");
    /* A trusted authority alone makes etcd ask for client certificates. */
    return argv_join(ARGV("--cert-file", cluster->server.cert, "--key-file", cluster->server.key),
                     cluster->options.client_certs
                         ? ARGV("--client-cert-auth", "--trusted-ca-file", cluster->cacert)
                         : NULL);
}

const char *const *credentials_prepare(struct cluster *cluster)
{
    const struct cluster_options *options = &cluster->options;
    const int ttl_s = options->token_ttl_s ? options->token_ttl_s : 300;
    const char *tokens = "simple";
    if (options->auth == CLUSTER_AUTH_JWT) {
        const char *key = format_text("%s/jwt.key", cluster->directory);
        process_run(ARGV("openssl", "ecparam", "-name", "P-256", "-genkey", "-noout", "-out", key),
                    NULL);
        tokens = format_text("jwt,sign-method=ES256,priv-key=%s,ttl=%ds", key, ttl_s);
    }
    return argv_join(ARGV("--bcrypt-cost=4", "--auth-token", tokens, "--auth-token-ttl",
                          format_text("%d", ttl_s)),
                     options->tls ? prepare_tls(cluster) : NULL);
}

static void add_user_with_role(const struct cluster *cluster, const char *name,
                               const char *password)
{
    cluster_etcdctl(cluster, ARGV("user", "add", name, "--new-user-password", password));
    cluster_etcdctl(cluster, ARGV("role", "add", name));
    cluster_etcdctl(cluster, ARGV("user", "grant-role", name, name));
}

void credentials_enable_auth(const struct cluster *cluster)
{
    if (cluster->options.auth != CLUSTER_AUTH_OFF) {
        add_user_with_role(cluster, "root", CLUSTER_ROOT_PASSWORD);
        cluster_etcdctl(cluster, ARGV("auth", "enable"));
    }
}

void cluster_add_user(const struct cluster *cluster, const char *name, const char *password,
                      const char *prefix)
{
    add_user_with_role(cluster, name, password);
    cluster_etcdctl(cluster,
                    ARGV("role", "grant-permission", name, "--prefix", "readwrite", prefix));
}
