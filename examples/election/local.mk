election_example_sources = examples/election/candidate.c examples/election/candidate.h

noinst_PROGRAMS += examples/election/poll-daemon
examples_election_poll_daemon_SOURCES = examples/election/poll-daemon.c $(election_example_sources)
examples_election_poll_daemon_LDADD = lib/libleasefence.la

if HAVE_LIBUV
noinst_PROGRAMS += examples/election/uv-daemon
examples_election_uv_daemon_SOURCES = examples/election/uv-daemon.c $(election_example_sources)
examples_election_uv_daemon_CPPFLAGS = $(AM_CPPFLAGS) $(LIBUV_CFLAGS)
examples_election_uv_daemon_LDADD = lib/libleasefence.la $(LIBUV_LIBS)
endif

EXTRA_DIST += examples/election/counter.service
