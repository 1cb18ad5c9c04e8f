#pragma once

// The SQLite adapter. Link seckill::sqlite.

#define SECKILL_USES_SQLITE  // Tells <seckill/src.hpp> to compile this adapter.

#include "seckill/adapters/sqlite/sqlite_store.hpp"
#include "seckill/seckill.hpp"
