# The library's manual pages are made from the public headers. Each function gets a link to its page.
MAN_DATE = 2026-12-29
MAN_INPUT = $(srcdir)/docs/man/examples.md $(srcdir)/lib/leasefence.sym \
	$(srcdir)/lib/leasefence-guard.sym $(srcdir)/lib/leasefence-s3.sym \
	$(srcdir)/lib/leasefence-error.h $(srcdir)/lib/leasefence.h \
	$(srcdir)/lib/leasefence-guard.h $(srcdir)/lib/leasefence-s3.h
MAN_AWK = $(AWK) -f $(srcdir)/docs/man/page.awk -v version=$(VERSION) -v date=$(MAN_DATE)

man3_MANS = \
	man3/libleasefence.3 \
	man3/lf_config_new.3 \
	man3/lf_config_set_log.3 \
	man3/lf_client_open.3 \
	man3/lf_event_get_type.3 \
	man3/lf_lock_new.3 \
	man3/lf_lock_acquire.3 \
	man3/lf_election_new.3 \
	man3/lf_election_set_transferable.3 \
	man3/lf_shards_join.3 \
	man3/lf_kv_get.3 \
	man3/lf_txn_new.3 \
	man3/lf_watch_new.3 \
	man3/lf_once_begin.3 \
	man3/lf_list.3 \
	man3/lf_server_inspect.3 \
	man3/libleasefence-guard.3 \
	man3/lf_file_claim.3 \
	man3/lf_gate_open.3 \
	man3/libleasefence-s3.3 \
	man3/lf_s3_open.3 \
	man3/lf_s3_claim.3
CLEANFILES += $(man3_MANS)

$(man3_MANS): $(srcdir)/docs/man/page.awk $(MAN_INPUT)
	$(AM_V_at)$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(MAN_AWK) -v page="$$(basename $@ .3)" $(MAN_INPUT) >$@.new && mv $@.new $@

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(man3dir)'
	$(MAN_AWK) -v links=1 $(MAN_INPUT) | while read -r name page; do \
		ln -sf "$$page.3" '$(DESTDIR)$(man3dir)'/"$$name.3" || exit; done

uninstall-local:
	$(MAN_AWK) -v links=1 $(MAN_INPUT) | while read -r name page; do \
		rm -f '$(DESTDIR)$(man3dir)'/"$$name.3" || exit; done
