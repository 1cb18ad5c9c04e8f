#pragma once

// Signed purchase addresses, challenges and waiting rooms. Link seckill::openssl.

#include "seckill/openssl/challenge.hpp"
#include "seckill/openssl/purchase_token.hpp"
#include "seckill/openssl/waiting_room.hpp"
