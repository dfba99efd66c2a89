SELECT device, time, readings['celsius'] FROM telemetry FINAL ORDER BY device, time
