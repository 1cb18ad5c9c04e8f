#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <absl/strings/str_format.h>

#include <seckill/detail/base/stable_hash.hpp>

#include "http.hpp"

namespace shop {

// The static files, read once. They are the same for every buyer, so any cache may keep them.
class Pages {
 public:
  static absl::StatusOr<Pages> load(const std::filesystem::path& folder) {
    struct File {
      const char* path;
      const char* name;
      const char* type;
    };
    Pages pages;
    for (const File& file : {File{"/", "index.html", "text/html; charset=utf-8"},
                             {"/static/shop.css", "shop.css", "text/css"},
                             {"/static/shop.js", "shop.js", "text/javascript"},
                             {"/static/shoe.svg", "shoe.svg", "image/svg+xml"},
                             {"/operator", "operator.html", "text/html; charset=utf-8"},
                             {"/operator/page.js", "operator.js", "text/javascript"}}) {
      std::ifstream in(folder / file.name, std::ios::binary);
      if (!in) return absl::NotFoundError("cannot read " + (folder / file.name).string());
      Page& page = pages.pages_[file.path];
      page.type = file.type;
      page.body.assign(std::istreambuf_iterator<char>(in), {});
      // Of the content, so that all instances agree.
      page.etag = absl::StrFormat("\"%016x\"", seckill::detail::stable_hash(page.body));
    }
    return pages;
  }

  [[nodiscard]] std::optional<Response> find(const Request& request) const {
    const auto found = pages_.find(request.path);
    if (request.method != "GET" || found == pages_.end()) return std::nullopt;
    const Page& page = found->second;
    const bool unchanged =
        request.if_none_match == "*" || request.if_none_match.find(page.etag) != std::string::npos;
    return Response{.status = unchanged ? 304U : 200U,
                    .body = unchanged ? "" : page.body,
                    .type = page.type,
                    .cache_control = "public, max-age=300",
                    .headers = {{"ETag", page.etag},
                                {"X-Content-Type-Options", "nosniff"},
                                {"Content-Security-Policy",
                                 "default-src 'self'; base-uri 'none'; form-action 'none'; "
                                 "frame-ancestors 'none'; require-trusted-types-for 'script'"}}};
  }

 private:
  struct Page {
    std::string_view type;
    std::string body;
    std::string etag;
  };

  std::map<std::string_view, Page> pages_;
};

}  // namespace shop
