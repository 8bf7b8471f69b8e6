noinst_PROGRAMS += examples/store/server examples/store/client
examples_store_server_LDADD = lib/libleasefence-guard.la
examples_store_client_LDADD = lib/libleasefence.la
