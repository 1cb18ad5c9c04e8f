#include <iostream>

#include <seckill/seckill.hpp>
#include <seckill/sqlite.hpp>

static int fail(const absl::Status& status) {
  std::cerr << status << '\n';
  return 1;
}

int main() {
  auto store = seckill::SqliteStore::open("shop.db");
  if (!store.ok()) return fail(store.status());
  auto opened =
      seckill::Sale::open(*store, {.id = "shoes", .stock = 2, .journal = "shoes.journal"});
  if (!opened.ok()) return fail(opened.status());
  seckill::Sale& sale = **opened;

  for (const char* buyer : {"ann", "ann", "bob", "cy"}) {  // queued, duplicate, queued, sold_out
    std::cout << buyer << ": " << to_string(sale.buy({.buyer = buyer}).outcome) << '\n';
  }
  const absl::Status stored = sale.drain(std::chrono::seconds(5));
  return stored.ok() ? 0 : fail(stored);
}
