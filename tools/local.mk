bin_PROGRAMS += tools/leasefence
tools_leasefence_SOURCES = \
	tools/arguments.c tools/arguments.h \
	tools/cmd-advance.c \
	tools/cmd-break.c \
	tools/cmd-check.c \
	tools/cmd-delete.c \
	tools/cmd-doctor.c \
	tools/cmd-elect.c \
	tools/cmd-file.c \
	tools/cmd-get.c \
	tools/cmd-leader.c \
	tools/cmd-once.c \
	tools/cmd-probe.c \
	tools/cmd-put.c \
	tools/cmd-reap.c \
	tools/cmd-run.c \
	tools/cmd-s3.c \
	tools/cmd-schema.c \
	tools/cmd-shards.c \
	tools/cmd-status.c \
	tools/cmd-transfer.c \
	tools/columns.c tools/columns.h \
	tools/command.h \
	tools/content.c tools/content.h \
	tools/deputies.c tools/deputies.h \
	tools/descendants.c tools/descendants.h \
	tools/escape.c tools/escape.h \
	tools/etcd-bugs.c tools/etcd-bugs.h \
	tools/execution.c tools/execution.h \
	tools/expiry.c tools/expiry.h \
	tools/fence.c tools/fence.h \
	tools/health.c tools/health.h \
	tools/help.c tools/help.h \
	tools/launch.c tools/launch.h \
	tools/main.c \
	tools/nesting.c tools/nesting.h \
	tools/notify.c tools/notify.h \
	tools/pid-probe.c tools/pid-probe.h tools/pid-set.h \
	tools/producer.c tools/producer.h \
	tools/queue.c tools/queue.h \
	tools/report.c tools/report.h \
	tools/schema-mysql.c tools/schema-mysql.h \
	tools/schema-sqlite.c tools/schema-sqlite.h \
	tools/settings.c tools/settings.h \
	tools/status-file.c tools/status-file.h \
	tools/stop.c tools/stop.h \
	tools/supervisor.c tools/supervisor.h \
	tools/wrapper.c tools/wrapper.h
tools_leasefence_CPPFLAGS = $(AM_CPPFLAGS) $(CRYPTO_CFLAGS)
tools_leasefence_LDADD = lib/libleasefence.la lib/libleasefence-guard.la lib/libleasefence-s3.la \
	$(CRYPTO_LIBS)

# `leasefence schema` carries the guards' sources as lists of bytes.
embedded_guards = tools/mysql.inc \
	tools/postgres.inc tools/redis.inc tools/sqlite.inc tools/sqlite-hold.inc
BUILT_SOURCES += $(embedded_guards)
CLEANFILES += $(embedded_guards)
embed = $(AM_V_GEN)$(MKDIR_P) tools && \
	od -An -v -tu1 $? >$@.tmp && $(SED) 's/[0-9][0-9]*/&,/g' $@.tmp >$@ && rm $@.tmp

$(tools_leasefence_OBJECTS): $(embedded_guards)
# These are the parts of one script, in order.
mysql_guard = $(srcdir)/lib/guard/mysql/tables.sql $(srcdir)/lib/guard/mysql/fence.sql \
	$(srcdir)/lib/guard/mysql/marks.sql $(srcdir)/lib/guard/mysql/protect.sql
postgres_guard = $(srcdir)/lib/guard/postgres/begin.sql $(srcdir)/lib/guard/postgres/fence.sql \
	$(srcdir)/lib/guard/postgres/marks.sql $(srcdir)/lib/guard/postgres/protect.sql \
	$(srcdir)/lib/guard/postgres/rows.sql $(srcdir)/lib/guard/postgres/end.sql
tools/postgres.sql: $(postgres_guard)
	$(AM_V_GEN)$(MKDIR_P) tools && cat $(postgres_guard) >$@.tmp && mv $@.tmp $@
tools/mysql.sql: $(mysql_guard)
	$(AM_V_GEN)$(MKDIR_P) tools && cat $(mysql_guard) >$@.tmp && mv $@.tmp $@
CLEANFILES += tools/mysql.sql tools/postgres.sql
tools/mysql.inc: tools/mysql.sql
	$(embed)
tools/postgres.inc: tools/postgres.sql
	$(embed)
tools/redis.inc: lib/guard/redis.lua
	$(embed)
tools/sqlite.inc: lib/guard/sqlite.sql
	$(embed)
tools/sqlite-hold.inc: lib/guard/sqlite-hold.sql
	$(embed)

dist_man1_MANS = tools/leasefence.1

bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = tools/leasefence.bash
