#pragma once

// The PostgreSQL adapter. Link seckill::postgres.

#define SECKILL_USES_POSTGRES  // Tells <seckill/src.hpp> to compile this adapter.

#include "seckill/adapters/postgres/postgres_store.hpp"
#include "seckill/seckill.hpp"
