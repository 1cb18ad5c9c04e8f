#pragma once

// Include this header to open a Sale. The folder fits together as follows.
//
// - sale_interface.hpp and sale_calls.hpp declare the calls, and detail/open_sale.hpp implements
//   them.
// - A purchase goes through detail/funnel.hpp to the reservations (reserve/), which accept or
//   refuse it without the store. Every other change becomes a Command (detail/command.hpp).
// - detail/engine.hpp works in the background, in rounds. In each round, detail/committer.hpp
//   stores a batch of accepted orders and commands in one transaction, using the rules in
//   store/detail/. reconciler.hpp then applies the stored changes to the reservations.
// - sale_admin.hpp makes the same calls from another process, through the store.

#include "seckill/core/detail/compilation.hpp"
#include "seckill/sale/sale_interface.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/store/lookup.hpp"
#include "seckill/store/order_store.hpp"

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/sale/sale.ipp"
#endif
