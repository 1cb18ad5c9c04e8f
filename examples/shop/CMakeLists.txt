find_package(Boost 1.81 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

# A target of its own, so that installing another adapter does not compile Beast again.
add_library(shop_http OBJECT http.cpp)
target_link_libraries(shop_http PUBLIC seckill::seckill Boost::headers)

seckill_example(shop main.cpp)
target_compile_definitions(shop_example PRIVATE SECKILL_SHOP_WWW="${CMAKE_CURRENT_SOURCE_DIR}/www")
target_link_libraries(shop_example PRIVATE shop_http example_stores example_redis seckill::openssl
  nlohmann_json::nlohmann_json prometheus-cpp::core
  absl::cleanup absl::flags absl::flags_parse absl::str_format absl::time)
