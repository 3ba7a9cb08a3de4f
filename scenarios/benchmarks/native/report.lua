-- wrk's totals on one line: requests, microseconds, errors, and the p99 in microseconds.
function done(summary, latency)
  local e = summary.errors
  local errors = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("%d %d %d %d", summary.requests, summary.duration, errors, latency:percentile(99)))
end
