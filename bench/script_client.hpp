#pragma once

// The Redis peers' client: bare hiredis and EVALSHA.

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <hiredis/hiredis.h>

#include "shared_redis.hpp"

namespace seckill::bench {

using Words = std::vector<std::string>;

class ScriptClient {
 public:
  static std::string format(const std::string& sha, Words words) {
    words.insert(words.begin(), {"EVALSHA", sha});
    std::string call = "*" + std::to_string(words.size()) + "\r\n";
    for (const std::string& word : words) {
      call.append("$").append(std::to_string(word.size())).append("\r\n" + word + "\r\n");
    }
    return call;
  }

  std::size_t waiting() const { return waiting_; }

  // It leaves at the next flush() or receive().
  void send(const std::string& call) {
    redisAppendFormattedCommand(redis_.get(), call.data(), call.size());
    ++waiting_;
  }

  void flush() {
    int done = 0;
    redisBufferWrite(redis_.get(), &done);
  }

  // Whether the next answer is 1, or a list that starts with 1.
  bool receive() {
    void* raw = nullptr;
    if (redisGetReply(redis_.get(), &raw) != REDIS_OK) throw std::runtime_error(redis_->errstr);
    --waiting_;
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(raw),
                                                             freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(reply->str);
    return (reply->type == REDIS_REPLY_ARRAY ? reply->element[0] : reply.get())->integer == 1;
  }

 private:
  std::unique_ptr<redisContext, void (*)(redisContext*)> redis_{
      redisConnect("127.0.0.1", shared_redis().port()), redisFree};
  std::size_t waiting_ = 0;
};

}  // namespace seckill::bench
