noinst_PROGRAMS += examples/forking/jobd
examples_forking_jobd_SOURCES = \
	examples/forking/master.c \
	examples/forking/startup.c examples/forking/startup.h \
	examples/forking/worker.c examples/forking/worker.h
examples_forking_jobd_LDADD = lib/libleasefence.la

EXTRA_DIST += examples/forking/jobd.conf examples/forking/jobd.service
