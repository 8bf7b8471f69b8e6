include_HEADERS += lib/leasefence-guard.h
