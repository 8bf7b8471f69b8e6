noinst_LTLIBRARIES += lib/libruntime.la
lib_libruntime_la_SOURCES = \
	lib/runtime/clock.h \
	lib/runtime/commands.c lib/runtime/commands.h \
	lib/runtime/conn_settings.c lib/runtime/conn_settings.h \
	lib/runtime/driver.c \
	lib/runtime/event_queue.c lib/runtime/event_queue.h \
	lib/runtime/lease_file.c lib/runtime/lease_file.h \
	lib/runtime/liveness.c lib/runtime/liveness.h \
	lib/runtime/logger.c lib/runtime/logger.h \
	lib/runtime/runtime.c lib/runtime/runtime.h \
	lib/runtime/thread.c lib/runtime/thread.h
