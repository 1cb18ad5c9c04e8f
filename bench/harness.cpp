#include "harness.hpp"

namespace seckill::bench {
namespace {

Table& table() {
  static Table instance;
  return instance;
}

}  // namespace

Row& Row::add(Contender contender) {
  contenders.push_back(std::move(contender));
  return *this;
}

Row& Table::row(std::string name, Work work) {
  rows.push_back({std::move(name), std::move(work)});
  return rows.back();
}

Family::Family(void (*declare)(Table&)) { declare(table()); }

const Table& declared_rows() { return table(); }

}  // namespace seckill::bench
