#pragma once

// Includes hiredis. The short path is tried first, because some versions' pkg-config files name
// only the folder that holds hiredis.h. The longer path would then find the system's copy, which
// may be another version than the one that is linked.

// A header found through -I is no system header, so its C code would raise the user's warnings.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpedantic"
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#if __has_include(<hiredis.h>)
#include <hiredis.h>
#ifdef SECKILL_REDIS_TLS
#include <hiredis_ssl.h>
#endif
#else
#include <hiredis/hiredis.h>
#ifdef SECKILL_REDIS_TLS
#include <hiredis/hiredis_ssl.h>
#endif
#endif
#pragma GCC diagnostic pop
