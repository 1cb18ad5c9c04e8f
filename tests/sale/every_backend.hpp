#pragma once

// The cases that every backend must pass. Include this once, in the file that defines backends().

// NOLINTBEGIN(bugprone-suspicious-include)
#include "sale/admin_test.cpp"
#include "sale/carts_test.cpp"
#include "sale/changes_test.cpp"
#include "sale/lookup_test.cpp"
#include "sale/money_test.cpp"
#include "sale/orders_test.cpp"
#include "sale/payment_test.cpp"
#include "sale/recovery_test.cpp"
#include "sale/waiting_test.cpp"
#include "sale/watch_test.cpp"
// NOLINTEND(bugprone-suspicious-include)
