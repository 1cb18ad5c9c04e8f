#pragma once

// The SQLite adapter. Link seckill::sqlite.

#include "seckill/seckill.hpp"
#include "seckill/sqlite/sqlite_store.hpp"
