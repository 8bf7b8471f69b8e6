EXTRA_DIST += \
	tests/fuzz/file-mark.c \
	tests/fuzz/fuzz.c tests/fuzz/fuzz.h \
	tests/fuzz/gate-marks.c \
	tests/fuzz/gateway-reply.c \
	tests/fuzz/grpc-reply.c \
	tests/fuzz/grpc-session.c \
	tests/fuzz/lock-value.c \
	tests/fuzz/queue-key.c \
	tests/fuzz/replies.c tests/fuzz/replies.h \
	tests/fuzz/run.sh \
	tests/fuzz/s3-head.c \
	tests/fuzz/seeds \
	tests/fuzz/settings.c \
	tests/fuzz/stream-framing.c \
	tests/fuzz/targets.mk \
	tests/fuzz/words

FUZZ_SECONDS = 10

.PHONY: fuzz
fuzz:
	FUZZ_BUILD=build-fuzz $(srcdir)/tests/fuzz/run.sh $(FUZZ_SECONDS)
