package restapi

import (
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"millrace/worker/api"
	"millrace/worker/metrics"
)

// metrics serves this worker's own metrics. The leader adds those of whole connectors, so that each series has one
// source. No label holds a topic, a partition or an error, which keeps the number of series small.
func (s *server) metrics(c *gin.Context) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var out scrape
	state, _ := s.Worker.Cluster().State()
	report := s.Worker.Report(api.Query{})
	isLeader := state.Leader == s.Worker.ID
	isReady := s.Worker.Ready() == nil
	out.gauge("build_info", "The release that this worker runs.", 1, prometheus.Labels{"version": s.Version})
	out.gauge("ready", "Whether this worker is a member of its cluster and reaches etcd.", oneIf(isReady), nil)
	out.gauge("leader", "Whether this worker leads.", oneIf(isLeader), nil)
	out.gauge("memory_used_bytes", "Memory that fetches and batches hold.", float64(report.Memory), nil)
	out.gauge("memory_budget_bytes", "Memory that fetches and batches may hold.", float64(report.Budget), nil)
	for name := range state.Connectors {
		labels := prometheus.Labels{"connector": name}
		out.addWorkerMetrics(labels, report.Connectors[name])
		if h := report.Connectors[name].Histograms; h != nil {
			prometheus.WrapRegistererWith(labels, registry).MustRegister(h.BatchRows, h.InsertSeconds)
		}
	}
	if isLeader {
		view := s.admin.View(c.Request.Context(), api.Query{})
		out.gauge("workers", "Members of the cluster.", float64(len(view.State.Members)), nil)
		for name := range view.State.Connectors {
			out.addConnectorMetrics(view.Summary(name))
		}
	}
	registry.MustRegister(out)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(c.Writer, c.Request)
	return nil
}

// scrape is a collector of values that have already been read.
type scrape []prometheus.Metric

func (scrape) Describe(chan<- *prometheus.Desc) {}

func (s scrape) Collect(into chan<- prometheus.Metric) {
	for _, metric := range s {
		into <- metric
	}
}

// addWorkerMetrics adds what this worker has done for a connector.
func (s *scrape) addWorkerMetrics(labels prometheus.Labels, r api.ConnectorReport) {
	s.counter("rows_total", "Rows that ClickHouse has acknowledged.", r.Counts.Rows, labels)
	s.counter("bytes_total", "Bytes of those rows, before compression.", r.Counts.Bytes, labels)
	s.counter("retries_total", "Attempts at a batch that failed.", r.Counts.Retries, labels)
	s.counter("dead_letters_total", "Records sent to the dead-letter topic.", r.Counts.DeadLetters, labels)
	s.counter("filtered_total", "Rows that the filter dropped.", r.Counts.Filtered, labels)
	s.counter("blank_total", "Records that held no row, such as tombstones.", r.Counts.Blank, labels)
	s.counter("overflows_total", "Values that column.NAME.overflow clamped or took for null.", r.Counts.Overflows, labels)
	s.counter("skipped_total", "Offsets in gaps that were accepted.", r.Counts.Skipped, labels)
	s.counter("moves_total", "Partitions that this worker took.", r.Counts.Moves, labels)
}

// addConnectorMetrics adds how a connector is doing on all workers.
func (s *scrape) addConnectorMetrics(c api.Summary) {
	for _, state := range []api.State{api.Running, api.Failed, api.Unassigned, api.Paused, api.Stopped} {
		s.gauge("connector_state", "1 for the state of the connector, or of its task that is worst off.",
			oneIf(c.State == state), prometheus.Labels{"connector": c.Name, "state": string(state)})
	}
	for _, cause := range metrics.Causes() {
		s.gauge("waiting", "1 for the cause of the connector's most serious wait.",
			oneIf(c.Cause == cause), prometheus.Labels{"connector": c.Name, "cause": string(cause)})
	}
	labels := prometheus.Labels{"connector": c.Name}
	s.gauge("partitions", "Partitions that the connector loads.", float64(c.Partitions), labels)
	s.gauge("stalled_seconds", "The longest that a partition has waited without advancing.", c.StalledSeconds, labels)
	s.gauge("batches_in_doubt", "Batches with a block in doubt.", float64(c.InDoubt), labels)
	if c.LagSecondsKnown {
		s.gauge("lag_seconds", "Age of the oldest waiting record. Absent while that is unknown.", c.LagSeconds, labels)
	}
	if age := c.LastInsertSeconds; age != nil {
		s.gauge("last_insert_seconds", "Age of the last insert. Absent until a current worker makes one.", *age, labels)
	}
	if c.LagKnown {
		s.gauge("lag_records", "Offsets that wait in Kafka. Absent while that is unknown.", float64(c.Lag), labels)
	}
}

func describeMetric(name, help string, labels prometheus.Labels) *prometheus.Desc {
	return prometheus.NewDesc("millrace_"+name, help, nil, labels)
}

func (s *scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	*s = append(*s, prometheus.MustNewConstMetric(describeMetric(name, help, labels), prometheus.GaugeValue, value))
}

func (s *scrape) counter(name, help string, value int64, labels prometheus.Labels) {
	desc := describeMetric(name, help, labels)
	*s = append(*s, prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value)))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
