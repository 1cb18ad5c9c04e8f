#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>

#include "responses.hpp"
#include "traffic.hpp"

namespace shop {

// The static files, read once. They are the same for every buyer, so any cache may keep them.
class Pages {
 public:
  explicit Pages(const std::filesystem::path& folder)
      : pages_{{"/", load(folder / "index.html", "text/html; charset=utf-8")},
               {"/static/shop.css", load(folder / "shop.css", "text/css")},
               {"/static/shop.js", load(folder / "shop.js", "text/javascript")},
               {"/static/state.js", load(folder / "state.js", "text/javascript")},
               {"/static/words.js", load(folder / "words.js", "text/javascript")},
               {"/static/shoe.svg", load(folder / "shoe.svg", "image/svg+xml")},
               {"/operator", load(folder / "operator.html", "text/html; charset=utf-8")},
               {"/operator/page.js", load(folder / "operator.js", "text/javascript")}} {}

  Response serve(const Request& request) const {
    const auto found = pages_.find(request.path);
    if (request.method != "GET" || found == pages_.end()) return result(404, "not_found");
    ++traffic.pages;
    Response page = found->second;
    const std::string_view known = request.if_none_match;
    if (known == "*" || known.find(page.headers.at("ETag")) != std::string::npos) page.status = 304;
    return page;
  }

 private:
  static Response load(const std::filesystem::path& path, std::string_view type) {
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), "cannot read " + path.string());
    const std::string body(std::istreambuf_iterator<char>(file), {});
    // The ETag is a hash of the content, so that all instances give the same one.
    return {.body = body,
            .type = type,
            .cache_control = "public, max-age=300",
            .headers = {{"ETag", '"' + std::to_string(std::hash<std::string>()(body)) + '"'},
                        {"X-Content-Type-Options", "nosniff"},
                        {"Content-Security-Policy",
                         "default-src 'self'; base-uri 'none'; form-action 'none'; "
                         "frame-ancestors 'none'; require-trusted-types-for 'script'"}}};
  }

  std::map<std::string_view, Response> pages_;
};

}  // namespace shop
