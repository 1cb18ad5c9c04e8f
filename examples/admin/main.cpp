// A command line for looking at sales and changing them, while they run or after they have stopped.

#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/flags/reflection.h>
#include <absl/flags/usage.h>
#include <absl/strings/str_format.h>

#include "call_off.hpp"
#include "open_store.hpp"
#include "reports.hpp"
#include "typed.hpp"

ABSL_FLAG(std::string, db, "",
          "A postgres:// or mysql:// URL, or a SQLite file; or set SECKILL_DB");
ABSL_FLAG(bool, csv, false, "Write CSV for a spreadsheet");
ABSL_FLAG(bool, raw, false, "Write CSV with the exact text, for another program");
ABSL_FLAG(std::vector<std::string>, state, {},
          "Export only orders in these states, as in paid,placed");
ABSL_FLAG(bool, lines, false, "Export one row for each line of an order");
ABSL_FLAG(bool, restock, true, "Put refunded units back on sale; if false, they leave the stock");
ABSL_FLAG(bool, yes, false, "Do not ask before a command that cannot be undone");

namespace admin {
namespace {

using Store = std::shared_ptr<seckill::OrderStore>;

struct Command {
  const char* name;
  const char* usage;  // It must mention each flag that the command takes.
  std::size_t least;  // The fewest and the most words that may follow the name.
  std::size_t most;
  std::function<absl::Status(const Store&, Args)> run;
};

Format format(Format usual = Format::columns) {
  // Exact text could hold escape sequences, so a terminal gets the spreadsheet's form.
  if (absl::GetFlag(FLAGS_raw))
    return ::isatty(STDOUT_FILENO) == 0 ? Format::raw : Format::spreadsheet;
  return absl::GetFlag(FLAGS_csv) ? Format::spreadsheet : usual;
}

std::string optional_word(Args args, std::size_t index) {
  return index < args.size() ? args[index] : "";
}

// Asks before something that cannot be undone, and returns Cancelled unless the answer is yes. A
// script is not asked.
absl::Status confirm(const auto&... question) {
  if (absl::GetFlag(FLAGS_yes) || ::isatty(STDIN_FILENO) == 0) return absl::OkStatus();
  std::cerr << escape_controls(absl::StrCat(question...)) << " This cannot be undone. [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  const bool yes = plain(answer) == "y" || plain(answer) == "yes";
  return yes ? absl::OkStatus() : absl::CancelledError("nothing was changed");
}

// Makes a command from `run(sale, args)`. Its first word names the sale, and `args` are the rest.
auto on_sale(auto run) {
  return [run](const Store& store, Args args) -> absl::Status {
    auto sale = SaleAdmin::open(store, args[0], {.patience = std::chrono::seconds(10)});
    SECKILL_TRY(sale);
    return run(*sale, args.subspan(1));
  };
}

// Like on_sale(), and afterwards shows what the sale has become.
auto changing(auto run) {
  return on_sale([run](SaleAdmin& sale, Args args) {
    SECKILL_TRY(run(sale, args));
    return show_sale(sale);
  });
}

// Makes a command from `run(sale, order, args)`. Its first two words name a sale and a stored order
// of that sale. Looking the order up first catches a mistyped id.
auto on_order(auto run) {
  return [run](const Store& store, Args words) {
    const auto with_order = [&](SaleAdmin& sale, Args args) {
      const auto found = seckill::find_order(*store, args[0]);
      SECKILL_TRY(found);
      if (found->sale.id != words[0]) return unreadable(args[0], "is an order of another sale");
      return run(sale, found->order, args.subspan(1));
    };
    return on_sale(with_order)(store, words);
  };
}

// Prints the word for a call's result, such as `cancelled`.
absl::Status print_result(const auto& result) {
  if (result.ok()) std::cout << to_string(*result) << '\n';
  return result.status();
}

absl::Status order(const Store& store, Args args) {
  if (args.size() == 2) {
    return on_sale([&](SaleAdmin& sale, Args buyer) {
      const auto orders = sale.orders_of(buyer[0]);
      SECKILL_TRY(orders);
      show_orders(sale, args[0], *orders);
      return orders->empty() ? absl::NotFoundError("the buyer has no stored order")
                             : absl::OkStatus();
    })(store, args);
  }
  const auto found = seckill::find_order(*store, args[0]);
  SECKILL_TRY(found);
  const auto sale = SaleAdmin::open(store, found->sale.id);
  SECKILL_TRY(sale);
  show_orders(*sale, found->sale.id, {&found->order, 1});
  return absl::OkStatus();
}

absl::Status export_sale(SaleAdmin& sale, Args /*none*/) {
  const auto states = read_states(absl::GetFlag(FLAGS_state));
  SECKILL_TRY(states);
  return export_orders(sale, format(Format::spreadsheet), *states, absl::GetFlag(FLAGS_lines));
}

absl::Status amend(SaleAdmin& sale, Args args) {
  const auto amendment = read_amendment(args);
  SECKILL_TRY(amendment);
  SECKILL_TRY(sale.amend(*amendment));
  return show_sale(sale, amendment->item);
}

auto changing_stock(auto method) {
  return on_sale([method](SaleAdmin& sale, Args args) {
    const auto units = read_count(args[0]);
    SECKILL_TRY(units);
    SECKILL_TRY((sale.*method)(*units, args[1], optional_word(args, 2)));
    return show_sale(sale, optional_word(args, 2));
  });
}

absl::Status add_item(SaleAdmin& sale, Args args) {
  const auto stock = read_count(args[1]);
  SECKILL_TRY(stock);
  SECKILL_TRY(sale.add_item({.id = args[0], .stock = *stock, .pool = optional_word(args, 2)}));
  return show_sale(sale, args[0]);
}

absl::Status payment(SaleAdmin& sale, const seckill::Order& order, Args args) {
  return print_result(sale.confirm_payment(order.ref(), args[0]));
}

absl::Status cancel(SaleAdmin& sale, const seckill::Order& order, Args /*none*/) {
  absl::StatusOr<OrderState> state = order.state;
  if (order.state != OrderState::paid) {
    SECKILL_TRY(confirm("Cancel the order of '", order.buyer, "'?"));
    state = sale.cancel(order.ref());
  }
  if (state.ok() && *state == OrderState::paid) {
    return absl::FailedPreconditionError("the order is paid; use `refund`");
  }
  return print_result(state);
}

// `args` are a key, and then the whole new cart.
absl::Status change(SaleAdmin& sale, const seckill::Order& order, Args args) {
  const auto units = read_units(args.subspan(1));
  SECKILL_TRY(units);
  SECKILL_TRY(sale.change_order(
      order.ref(), {.key = args[0], .quantity = units->quantity, .lines = units->lines}));
  std::cout << "changed\n";
  return absl::OkStatus();
}

// With no `args` it refunds the whole order. Otherwise they are a key, and then the units.
absl::Status refund(SaleAdmin& sale, const seckill::Order& order, Args args) {
  if (order.payment_id.empty()) {
    return absl::FailedPreconditionError("the order is not paid; use `cancel`");
  }
  const std::string key = optional_word(args, 0);
  if (!args.empty()) args = args.subspan(1);
  const auto units = read_units(args);
  SECKILL_TRY(units);
  const seckill::Refund part{key, units->quantity, units->lines, absl::GetFlag(FLAGS_restock)};
  SECKILL_TRY(confirm("Refund ", args.empty() ? "all" : absl::StrJoin(args, ", "),
                      " of the order of '", order.buyer, "'?"));
  return print_result(sale.refund(order.ref(), part));
}

absl::Status dismiss(SaleAdmin& sale, Args args) {
  SECKILL_TRY(confirm("Stop listing payment '", args[1], "' as owed, though it was not returned?"));
  return sale.dismiss_refund({.payment_id = args[1], .order_id = args[0], .refund_key = args[2]});
}

absl::Status call_sale_off(SaleAdmin& sale, Args /*none*/) {
  const auto now = sale.record();
  SECKILL_TRY(now);
  SECKILL_TRY(confirm("Close sale '", now->id, "', cancel its unpaid orders (",
                      now->count(OrderState::placed), ") and refund its paid orders (",
                      now->count(OrderState::paid), ")?"));
  return call_off(sale);
}

absl::Status erase(SaleAdmin& sale, Args /*none*/) {
  const auto now = sale.record();
  SECKILL_TRY(now);
  SECKILL_TRY(
      confirm("Delete sale '", now->id, "' and all its orders (", count_orders(*now), ")?"));
  SECKILL_TRY(sale.erase());
  std::cout << "erased\n";
  return absl::OkStatus();
}

std::vector<Command> commands() {
  return {
      {"list", "[--csv | --raw]", 0, 0,
       [](const Store& store, Args) { return show_sales(*store, format()); }},
      {"show", "SALE [ITEM]", 1, 2,
       on_sale([](SaleAdmin& sale, Args args) { return show_sale(sale, optional_word(args, 0)); })},
      {"items", "SALE [--csv | --raw]", 1, 1,
       on_sale([](SaleAdmin& sale, Args) { return show_items(sale, format()); })},
      {"order", "ORDER_ID | SALE BUYER", 1, 2, order},
      {"refunds", "SALE [--csv | --raw]", 1, 1,
       on_sale([](SaleAdmin& sale, Args) { return show_refunds(sale, format()); })},
      {"export", "SALE [--state=STATE,...] [--lines] [--csv | --raw]", 1, 1, on_sale(export_sale)},
      {"audit", "SALE", 1, 1, on_sale([](SaleAdmin& sale, Args) { return audit(sale); })},
      {"pause", "SALE", 1, 1, changing([](SaleAdmin& sale, Args) { return sale.pause(); })},
      {"resume", "SALE", 1, 1, changing([](SaleAdmin& sale, Args) { return sale.resume(); })},
      {"amend", "SALE [item=ITEM] NAME=VALUE...", 2, 6, on_sale(amend)},
      {"add-stock", "SALE UNITS KEY [ITEM]", 3, 4, changing_stock(&SaleAdmin::add_stock)},
      {"remove-stock", "SALE UNITS KEY [ITEM]", 3, 4, changing_stock(&SaleAdmin::remove_stock)},
      {"add-item", "SALE ITEM UNITS [POOL]", 3, 4, on_sale(add_item)},
      {"payment", "SALE ORDER_ID PAYMENT_ID", 3, 3, on_order(payment)},
      {"change", "SALE ORDER_ID KEY (UNITS | ITEM=UNITS...)", 4, 3 + seckill::max_lines,
       on_order(change)},
      {"cancel", "SALE ORDER_ID", 2, 2, on_order(cancel)},
      {"refund", "SALE ORDER_ID [KEY UNITS | KEY ITEM=UNITS...] [--restock=false]", 2,
       3 + seckill::max_lines, on_order(refund)},
      {"refunded", "SALE ORDER_ID PAYMENT_ID REFUND_KEY", 4, 4,
       changing([](SaleAdmin& sale, Args args) {
         return sale.confirm_refund({.id = args[0]}, args[1], args[2]);
       })},
      {"dismiss", "SALE ORDER_ID PAYMENT_ID REFUND_KEY", 4, 4, changing(dismiss)},
      {"call-off", "SALE", 1, 1, changing(call_sale_off)},
      {"erase", "SALE", 1, 1, on_sale(erase)},
      {"accept-rollback", "SALE", 1, 1,
       changing([](SaleAdmin& sale, Args) { return sale.accept_rollback(); })}};
}

std::string usage() {
  std::string text = "usage: admin --db=DATABASE [--yes] COMMAND";
  for (const Command& command : commands()) {
    absl::StrAppendFormat(&text, "\n  %-16s %s", command.name, command.usage);
  }
  return text;
}

// Ignoring a flag would be dangerous: `call-off gig --state=placed` would refund paid orders too.
bool takes_the_flags_given(const Command& command) {
  return std::ranges::all_of(
      std::array{"csv", "raw", "state", "lines", "restock"}, [&](const char* name) {
        const absl::CommandLineFlag& flag = *absl::FindCommandLineFlag(name);
        return flag.CurrentValue() == flag.DefaultValue() || absl::StrContains(command.usage, name);
      });
}

absl::StatusOr<Store> open_existing() {
  std::string db = absl::GetFlag(FLAGS_db);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started yet.
  if (const char* set = std::getenv("SECKILL_DB"); db.empty() && set != nullptr) db = set;
  if (db.empty()) return absl::InvalidArgumentError("--db must name the database");
  // Opening a SQLite file that does not exist would create it.
  if (std::error_code ignored;
      !absl::StrContains(db, "://") && !std::filesystem::exists(db, ignored)) {
    return absl::NotFoundError("there is no file '" + db + "'");
  }
  return example::open_store(db);
}

absl::Status run(const std::vector<std::string>& words) {
  for (const Command& command : commands()) {
    if (words.empty() || absl::StrReplaceAll(words[0], {{"_", "-"}}) != command.name) continue;
    const Args args = Args(words).subspan(1);
    if (args.size() < command.least || args.size() > command.most ||
        !takes_the_flags_given(command)) {
      return absl::InvalidArgumentError(
          absl::StrCat("usage: admin ", command.name, " ", command.usage));
    }
    const auto store = open_existing();
    return store.ok() ? command.run(*store, args) : store.status();
  }
  return absl::InvalidArgumentError(usage());
}

}  // namespace
}  // namespace admin

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(admin::usage());
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  const absl::Status status = admin::run({words.begin() + 1, words.end()});
  if (!status.ok())
    std::cerr << (absl::IsNotFound(status) ? "not found: " : "") << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
