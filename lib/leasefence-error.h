/* The version, result codes and limits that the leasefence libraries share. */
#ifndef LEASEFENCE_ERROR_H
#define LEASEFENCE_ERROR_H

/* The release of these headers. The manual page of each call says in which one it appeared. */
#define LF_VERSION_MAJOR 0
#define LF_VERSION_MINOR 2
#define LF_VERSION_PATCH 0
#define LF_VERSION_AT_LEAST(major, minor)                                                          \
    (LF_VERSION_MAJOR > (major) || (LF_VERSION_MAJOR == (major) && LF_VERSION_MINOR >= (minor)))

/* Calls return 0 or one of these. Later releases may add codes. */
enum {
    LF_EINVAL = -1,       /* a bad argument or setting, or a call in the wrong state */
    LF_ENOMEM = -2,       /* out of memory, descriptors or threads */
    LF_EBUSY = -3,        /* the lock, or what else was asked for, is taken */
    LF_ETIMEDOUT = -4,    /* the wait ran out */
    LF_ECANCELED = -5,    /* the wait was cancelled, or the client is closed */
    LF_ELOST = -6,        /* the hold had ended */
    LF_ESTALE = -7,       /* a guard refused the token */
    LF_EUNAVAILABLE = -8, /* etcd or S3 cannot be reached; nothing was written */
    LF_EAUTH = -9,        /* the credentials were refused, or lack a permission */
    LF_EUNKNOWN = -10,    /* the write may or may not have happened, and may still happen */
    LF_EFORKED = -11,     /* the handle belongs to the parent process */
    LF_EIO = -12,         /* I/O failed in a guard or a lease file */
    LF_ENOTFOUND = -13,   /* no such key, leader, holder or mark */
    LF_ECONFLICT = -14,   /* the call disagrees with what is stored, or with another party */
    LF_EDEADLOCK = -15,   /* the thread would wait for itself */
    LF_ENOSPACE = -16,    /* etcd's database is full */
    LF_ECORRUPT = -17,    /* a stored mark or record is damaged, or of a newer format */
    LF_ELIMIT = -18       /* past a stated limit of size or count */
};

/* The longest lock name, in bytes. A name is any non-empty C string. */
#define LF_NAME_MAX 1024

#endif
