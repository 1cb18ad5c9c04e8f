CREATE TABLE IF NOT EXISTS seckill_sales (
  sale VARBINARY(255) PRIMARY KEY, uid BIGINT NOT NULL, initial_stock BIGINT NOT NULL,
  max_per_buyer BIGINT NOT NULL, deduct VARCHAR(16) NOT NULL, pay_within BIGINT NOT NULL,
  stock BIGINT NOT NULL, available BIGINT NOT NULL, seq BIGINT NOT NULL,
  digest BIGINT NOT NULL, epoch BIGINT NOT NULL, changed_at BIGINT NOT NULL,
  CHECK (available BETWEEN 0 AND stock)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS seckill_orders (
  sale VARBINARY(255) NOT NULL, buyer VARBINARY(255) NOT NULL, order_key VARBINARY(255) NOT NULL,
  quantity BIGINT NOT NULL CHECK (quantity >= 0), state VARCHAR(16) NOT NULL, seq BIGINT NOT NULL,
  created_at BIGINT NOT NULL, changed_at BIGINT NOT NULL, deadline BIGINT,
  payment_id VARBINARY(255) NOT NULL, retakes BIGINT NOT NULL, payload VARBINARY(2048) NOT NULL,
  PRIMARY KEY (sale, buyer, order_key),
  INDEX seckill_orders_due (sale, deadline)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS seckill_changes (
  sale VARBINARY(255) NOT NULL, seq BIGINT NOT NULL, buyer VARBINARY(255) NOT NULL,
  order_key VARBINARY(255) NOT NULL, previous VARCHAR(16) NOT NULL, state VARCHAR(16) NOT NULL,
  changed_at BIGINT NOT NULL, deadline BIGINT, payment_id VARBINARY(255) NOT NULL,
  retakes BIGINT NOT NULL,
  PRIMARY KEY (sale, seq)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS seckill_schema (version INTEGER PRIMARY KEY) ENGINE = InnoDB;

INSERT IGNORE INTO seckill_schema VALUES (1);
