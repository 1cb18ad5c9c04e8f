#pragma once

// Orders and changes over RabbitMQ. Link seckill::rabbitmq.

#include "seckill/broker/order_consumer.hpp"
#include "seckill/broker/relay.hpp"
#include "seckill/rabbitmq/rabbitmq_broker.hpp"
