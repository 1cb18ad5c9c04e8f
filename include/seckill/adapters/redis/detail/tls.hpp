#pragma once

// TLS needs hiredis_ssl and OpenSSL. The CMake target defines SECKILL_REDIS_TLS where it finds
// both.

#include <string>

#include "seckill/adapters/redis/detail/address.hpp"
#include "seckill/adapters/redis/detail/hiredis.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"

#ifdef SECKILL_REDIS_TLS
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#endif

namespace seckill::detail::redis {

#ifdef SECKILL_REDIS_TLS

inline absl::Status check_tls_support() { return absl::OkStatus(); }

// Makes the TLS handshake on a new connection. It sets OpenSSL up itself, because hiredis's
// redisSSLContext does not check that the certificate names the host.
inline absl::Status start_tls(redisContext& context, const Tls& tls, const std::string& host) {
  const Handle<SSL_CTX, SSL_CTX_free> settings(SSL_CTX_new(TLS_client_method()));
  SSL_CTX* const raw = settings.get();
  const auto unusable = [](std::string_view what, const std::string& file) {
    return error(absl::StatusCode::kInvalidArgument, "cannot load the TLS ", what, " '", file, "'");
  };
  if (!raw || (tls.ca.empty() ? SSL_CTX_set_default_verify_paths(raw)
                              : SSL_CTX_load_verify_locations(raw, tls.ca.c_str(), nullptr)) != 1) {
    return unusable("authority", tls.ca);
  }
  if (!tls.cert.empty() || !tls.key.empty()) {
    if (SSL_CTX_use_certificate_chain_file(raw, tls.cert.c_str()) != 1) {
      return unusable("certificate", tls.cert);
    }
    if (SSL_CTX_use_PrivateKey_file(raw, tls.key.c_str(), SSL_FILETYPE_PEM) != 1) {
      return unusable("key", tls.key);
    }
  }
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_verify(raw, SSL_VERIFY_PEER, nullptr);

  const char* const name = (tls.server_name.empty() ? host : tls.server_name).c_str();
  Handle<SSL, SSL_free> session(SSL_new(raw));
  const bool named =
      session && (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.get()), name) == 1 ||
                  (SSL_set1_host(session.get(), name) == 1 &&
                   SSL_set_tlsext_host_name(session.get(), name) == 1));
  if (!named || redisInitiateSSL(&context, session.get()) != REDIS_OK) {
    const auto verdict = session ? SSL_get_verify_result(session.get()) : X509_V_OK;
    return error(absl::StatusCode::kUnavailable, "no TLS with Redis at ", host, ": ",
                 verdict == X509_V_OK ? context.errstr : X509_verify_cert_error_string(verdict));
  }
  static_cast<void>(session.release());  // The context owns it now.
  return absl::OkStatus();
}

#else

inline absl::Status check_tls_support() {
  return error(absl::StatusCode::kUnimplemented,
               "rediss:// needs TLS, and this program was built with a hiredis that has none");
}

inline absl::Status start_tls(redisContext& /*context*/, const Tls& /*tls*/,
                              const std::string& /*host*/) {
  return check_tls_support();
}

#endif

}  // namespace seckill::detail::redis
