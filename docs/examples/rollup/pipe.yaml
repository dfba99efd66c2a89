kind: pipe
name: hourly
connector: visits
sql: |
  SELECT hour, sum(views) AS views, uniqMerge(users) AS users
  FROM visits_hourly
  WHERE toDate(hour) = {day:Date} AND page = {page:String}
  GROUP BY hour
  ORDER BY hour
defaults:
  page: /
