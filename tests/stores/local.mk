EXTRA_DIST += lib/guard/postgres.sql lib/guard/sqlite.sql lib/guard/redis.lua
