// Three buyers want two units. Succeeds if the database ends up with two orders.

#include <chrono>
#include <cstdio>
#include <iostream>

#include <seckill/seckill.hpp>
#include <seckill/sqlite.hpp>

static int fail(const absl::Status& status) {
  std::cerr << status << '\n';
  return 1;
}

int main() {
  for (const char* leftover : {"shop.db", "shoes.journal"}) (void)std::remove(leftover);

  auto store = seckill::SqliteStore::open("shop.db");
  if (!store.ok()) return fail(store.status());
  auto sale = seckill::Sale::open(*store, {.id = "shoes", .stock = 2, .journal = "shoes.journal"});
  if (!sale.ok()) return fail(sale.status());

  int queued = 0;
  for (const char* buyer : {"ann", "ann", "bob", "cy"}) {
    if ((*sale)->buy({.buyer = buyer}).outcome == seckill::Outcome::queued) ++queued;
  }
  const absl::Status drained = (*sale)->drain(std::chrono::seconds(30));
  if (!drained.ok()) return fail(drained);

  const auto tally = (*store)->tally("shoes");
  if (!tally.ok()) return fail(tally.status());
  const auto stored = tally->placed + tally->paid;
  std::cout << queued << " queued, " << stored << " stored\n";
  return queued == 2 && stored == 2 ? 0 : 1;
}
