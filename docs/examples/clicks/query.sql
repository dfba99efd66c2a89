SELECT time, user_id, page, country FROM clicks ORDER BY time
