#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace seckill::test {

// Walks a tree of decisions depth first, by running the program that makes them once per leaf.
class Choices {
 public:
  // The first run follows `schedule`, which came from to_string().
  explicit Choices(std::string_view schedule) {
    for (const char digit : schedule) path_.push_back({static_cast<std::size_t>(digit - '0')});
  }

  // A number below `options`.
  std::size_t choose(std::size_t options) {
    if (options == 1) return 0;
    if (depth_ == path_.size()) path_.emplace_back();
    Choice& choice = path_[depth_++];
    if (choice.options == 0) choice.options = options;
    if (choice.options != options || choice.taken >= options) {
      throw std::logic_error("the scenario did not repeat itself under the same schedule");
    }
    return choice.taken;
  }

  // Prepares the next run. False once every leaf has had one.
  bool advance() {
    depth_ = 0;
    while (!path_.empty() && ++path_.back().taken >= path_.back().options) path_.pop_back();
    return !path_.empty();
  }

  // A digit for each decision of this run, without the zeroes at the end.
  std::string to_string() const {
    std::string digits;
    for (const Choice& choice : path_) digits += static_cast<char>('0' + choice.taken);
    const std::size_t last = digits.find_last_not_of('0');
    return last == std::string::npos ? "0" : digits.substr(0, last + 1);
  }

 private:
  struct Choice {
    std::size_t taken = 0;
    std::size_t options = 0;  // Zero: not reached yet.
  };

  std::vector<Choice> path_;
  std::size_t depth_ = 0;
};

}  // namespace seckill::test
