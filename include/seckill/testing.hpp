#pragma once

// Helps you test code that uses seckill, with any test framework or none. ManualClock and
// FaultyStore control time and failures. The check_ functions in the _conformance headers test your
// own implementation of a store, a broker, reservations or a stock backend.

#include "seckill/testing/broker_conformance.hpp"
#include "seckill/testing/faulty_store.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "seckill/testing/reservations_conformance.hpp"
#include "seckill/testing/stock_backend_conformance.hpp"
#include "seckill/testing/store_conformance.hpp"
