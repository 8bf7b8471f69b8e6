noinst_PROGRAMS += examples/scheduler/scheduler
examples_scheduler_scheduler_LDADD = lib/libleasefence.la
