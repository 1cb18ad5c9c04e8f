#pragma once

// Orders and changes over Kafka. Link seckill::kafka.

#include "seckill/broker/order_consumer.hpp"
#include "seckill/broker/relay.hpp"
#include "seckill/kafka/kafka_broker.hpp"
