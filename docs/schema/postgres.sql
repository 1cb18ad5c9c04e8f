CREATE TABLE IF NOT EXISTS seckill_sales (
  sale bytea PRIMARY KEY, uid bigint NOT NULL, initial_stock bigint NOT NULL,
  max_per_buyer bigint NOT NULL, deduct text NOT NULL, pay_within bigint NOT NULL,
  stock bigint NOT NULL, available bigint NOT NULL, seq bigint NOT NULL,
  digest bigint NOT NULL, epoch bigint NOT NULL, changed_at bigint NOT NULL,
  CHECK (available BETWEEN 0 AND stock)
);

CREATE TABLE IF NOT EXISTS seckill_orders (
  sale bytea NOT NULL, buyer bytea NOT NULL, order_key bytea NOT NULL,
  quantity bigint NOT NULL CHECK (quantity >= 0), state text NOT NULL, seq bigint NOT NULL,
  created_at bigint NOT NULL, changed_at bigint NOT NULL, deadline bigint,
  payment_id bytea NOT NULL, retakes bigint NOT NULL, payload bytea NOT NULL,
  PRIMARY KEY (sale, buyer, order_key)
);

CREATE INDEX IF NOT EXISTS seckill_orders_due ON seckill_orders (sale, deadline)
  WHERE deadline IS NOT NULL;

CREATE TABLE IF NOT EXISTS seckill_changes (
  sale bytea NOT NULL, seq bigint NOT NULL, buyer bytea NOT NULL, order_key bytea NOT NULL,
  previous text NOT NULL, state text NOT NULL, changed_at bigint NOT NULL, deadline bigint,
  payment_id bytea NOT NULL, retakes bigint NOT NULL,
  PRIMARY KEY (sale, seq)
);

CREATE TABLE IF NOT EXISTS seckill_schema (version integer PRIMARY KEY);

INSERT INTO seckill_schema VALUES (1) ON CONFLICT DO NOTHING;
