SELECT id, plan FROM customers FINAL ORDER BY id
