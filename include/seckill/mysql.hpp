#pragma once

// The adapter for MySQL and MariaDB. Link seckill::mysql.

#include "seckill/mysql/mysql_store.hpp"
#include "seckill/seckill.hpp"
