-- Run at each connection, so it must change nothing the second time.
BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, email TEXT, placed TEXT, status TEXT, shipping_cents INTEGER);
CREATE TABLE IF NOT EXISTS items (id TEXT, name TEXT, quantity INTEGER, cents INTEGER, PRIMARY KEY (id, name));
CREATE TABLE IF NOT EXISTS refunds (id TEXT PRIMARY KEY, key TEXT UNIQUE, cents INTEGER, reason TEXT);
CREATE VIEW IF NOT EXISTS totals AS
  SELECT orders.*, shipping_cents + sum(quantity * cents) AS paid_cents FROM orders JOIN items USING (id) GROUP BY id;

INSERT OR IGNORE INTO orders VALUES
  ('A-1038', 'climber@example.com', '2026-02-17', 'delivered', 0),
  ('A-1040', 'hiker@example.com', '2026-02-23', 'delivered', 495),
  ('A-1041', 'club@example.com', '2026-03-01', 'lost in transit', 895),
  ('A-1042', 'hiker@example.com', '2026-03-02', 'delivered', 0),
  ('A-1043', 'paddler@example.com', '2026-03-04', 'delivered', 495),
  ('A-1044', 'climber@example.com', '2026-03-09', 'shipped', 495);

INSERT OR IGNORE INTO items VALUES
  ('A-1038', 'Dry rope, 60 m', 1, 16900),
  ('A-1038', 'Chalk bag', 1, 1450),
  ('A-1040', 'Merino socks', 2, 1190),
  ('A-1041', 'Gas cartridge, 230 g', 6, 650),
  ('A-1041', 'Camping stove', 2, 4490),
  ('A-1042', 'Two-person tent', 1, 18900),
  ('A-1042', 'Head torch', 1, 2490),
  ('A-1043', 'Dry bag, 20 l', 1, 1990),
  ('A-1044', 'Locking carabiner', 3, 1250);

INSERT OR IGNORE INTO refunds VALUES ('A-1038', 'till-0217', 1450, 'The chalk bag was missing from the parcel.');

COMMIT;
