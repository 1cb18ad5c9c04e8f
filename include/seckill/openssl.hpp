#pragma once

// Signed purchase addresses and challenges, valid on any instance. Link seckill::openssl.

#include "seckill/openssl/challenge.hpp"
#include "seckill/openssl/purchase_token.hpp"
