#pragma once

// The adapter for MySQL and MariaDB. Link seckill::mysql.

#define SECKILL_USES_MYSQL  // Tells <seckill/src.hpp> to compile this adapter.

#include "seckill/adapters/mysql/mysql_store.hpp"
#include "seckill/seckill.hpp"
