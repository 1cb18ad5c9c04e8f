// Debian 12's hiredis has no TLS. This is enough to compile the code that uses it.
#pragma once

extern "C" int redisInitiateSSL(struct redisContext* context, struct ssl_st* session);
