noinst_LTLIBRARIES += lib/libcore.la
lib_libcore_la_SOURCES = \
	lib/core/core.c lib/core/core.h \
	lib/core/outage.c lib/core/outage.h \
	lib/core/conn/call.c lib/core/conn/call.h \
	lib/core/conn/conn.c lib/core/conn/conn.h \
	lib/core/conn/health.c \
	lib/core/conn/internal.h \
	lib/core/conn/login.c \
	lib/core/conn/member.c \
	lib/core/conn/pager.c lib/core/conn/pager.h \
	lib/core/conn/retry.c lib/core/conn/retry.h \
	lib/core/conn/watch.c lib/core/conn/watch.h \
	lib/core/lease/internal.h \
	lib/core/lease/lease.c lib/core/lease/lease.h \
	lib/core/lease/renewal.c \
	lib/core/lock/admission.c lib/core/lock/admission.h \
	lib/core/lock/batch.c lib/core/lock/batch.h \
	lib/core/lock/batch_reply.c \
	lib/core/lock/hold.c lib/core/lock/hold.h \
	lib/core/lock/internal.h \
	lib/core/lock/key.c lib/core/lock/key.h \
	lib/core/lock/key_check.c lib/core/lock/key_check.h \
	lib/core/lock/keyset.c lib/core/lock/keyset.h \
	lib/core/lock/keyset_check.c lib/core/lock/keyset_check.h \
	lib/core/lock/lease_sweep.c lib/core/lock/lease_sweep.h \
	lib/core/lock/locks.c lib/core/lock/locks.h \
	lib/core/lock/notice.h \
	lib/core/lock/observer.c lib/core/lock/observer.h \
	lib/core/lock/queue.c lib/core/lock/queue.h \
	lib/core/lock/queue_cache.c lib/core/lock/queue_cache.h \
	lib/core/lock/queue_entry.c lib/core/lock/queue_entry.h \
	lib/core/lock/request.c lib/core/lock/request.h \
	lib/core/lock/scan.c lib/core/lock/scan.h \
	lib/core/lock/sequence.c lib/core/lock/sequence.h \
	lib/core/lock/spare_key.c lib/core/lock/spare_key.h \
	lib/core/lock/watch_mode.c lib/core/lock/watch_mode.h \
	lib/core/ops/advance.c lib/core/ops/advance.h \
	lib/core/ops/break.c lib/core/ops/break.h \
	lib/core/ops/commit.c lib/core/ops/commit.h \
	lib/core/ops/fenced.c lib/core/ops/fenced.h \
	lib/core/ops/holder.c lib/core/ops/holder.h \
	lib/core/ops/inspect.c lib/core/ops/inspect.h \
	lib/core/ops/key_pages.c lib/core/ops/key_pages.h \
	lib/core/ops/listing.c lib/core/ops/listing.h \
	lib/core/ops/operation.c lib/core/ops/operation.h \
	lib/core/ops/prefix_watch.c lib/core/ops/prefix_watch.h \
	lib/core/ops/result.c lib/core/ops/result.h \
	lib/core/ops/steps.h \
	lib/core/ops/submit.c \
	lib/core/recipes/candidate.c lib/core/recipes/candidate.h \
	lib/core/recipes/group.c lib/core/recipes/group.h \
	lib/core/recipes/roster.c lib/core/recipes/roster.h \
	lib/core/recipes/shard_plan.c lib/core/recipes/shard_plan.h \
	lib/core/recipes/transfer.c lib/core/recipes/transfer.h \
	lib/core/recipes/transfer_state.c lib/core/recipes/transfer_state.h
