SELECT order_id, sku, quantity FROM order_items ORDER BY order_id, sku
