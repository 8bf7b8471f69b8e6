if HAVE_LIBPQ
noinst_PROGRAMS += examples/flash-sale/flash-sale
examples_flash_sale_flash_sale_SOURCES = \
	examples/flash-sale/main.c \
	examples/flash-sale/worker.c examples/flash-sale/worker.h
examples_flash_sale_flash_sale_CPPFLAGS = $(AM_CPPFLAGS) $(LIBPQ_CFLAGS)
examples_flash_sale_flash_sale_LDADD = lib/libleasefence.la $(LIBPQ_LIBS)
endif
