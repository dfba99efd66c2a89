package restapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
	"millrace/worker/api"
)

// route is one method and path, and the role that may call it. Its handler writes the reply, or returns an error.
// A test checks that openapi.yaml lists the same routes, apart from those between workers.
type route struct {
	method, path string
	role         access.Role
	handle       func(*gin.Context) error
}

func (s *server) routes() []route {
	const (
		get   = http.MethodGet
		post  = http.MethodPost
		put   = http.MethodPut
		patch = http.MethodPatch
		del   = http.MethodDelete
	)
	return []route{
		{get, "/", access.Read, s.root},
		{get, "/health", access.Open, s.health},
		{get, "/livez", access.Open, s.livez},
		{get, "/readyz", access.Open, s.readyz},
		{get, "/openapi.yaml", access.Open, s.openAPI},

		{get, "/connectors", access.Read, s.listConnectors},
		{post, "/connectors", access.Admin, s.createConnector},
		{get, "/connectors/:name", access.Read, s.getConnector},
		{del, "/connectors/:name", access.Admin, s.deleteConnector},
		{get, "/connectors/:name/config", access.Read, s.getConfig},
		{put, "/connectors/:name/config", access.Admin, s.putConfig},
		{patch, "/connectors/:name/config", access.Admin, s.patchConfig},
		{get, "/connectors/:name/status", access.Read, s.getStatus},
		{put, "/connectors/:name/pause", access.Admin, s.pause},
		{put, "/connectors/:name/resume", access.Admin, s.resume},
		{put, "/connectors/:name/stop", access.Admin, s.stop},
		{post, "/connectors/:name/restart", access.Admin, s.restart},
		{get, "/connectors/:name/tasks", access.Read, s.listTasks},
		{get, "/connectors/:name/tasks/:task/status", access.Read, s.getTaskStatus},
		{post, "/connectors/:name/tasks/:task/restart", access.Admin, s.restartTask},
		{get, "/connectors/:name/topics", access.Read, s.listTopics},
		{put, "/connectors/:name/topics/reset", access.Admin, s.resetTopics},
		{get, "/connectors/:name/offsets", access.Read, s.getOffsets},
		{patch, "/connectors/:name/offsets", access.Admin, s.alterOffsets},
		{del, "/connectors/:name/offsets", access.Admin, s.resetOffsets},

		{get, "/connector-plugins", access.Read, s.listPlugins},
		{get, "/connector-plugins/:plugin/config", access.Read, s.listKeys},
		{put, "/connector-plugins/:plugin/config/validate", access.Admin, s.validate},
		{get, "/admin/loggers", access.Read, s.listLoggers},
		{get, "/admin/loggers/:logger", access.Read, s.getLogger},
		{put, "/admin/loggers/:logger", access.Admin, s.putLogger},

		{post, "/connectors/:name/config/check", access.Admin, s.checkConfig},
		{get, "/connectors/:name/partitions", access.Read, s.listPartitions},
		{post, "/connectors/:name/partitions/:topic/:partition/skip", access.Admin, s.skip},
		{get, "/connectors/:name/batches", access.Read, s.listBatches},
		{post, "/connectors/:name/batches/:id/resolve", access.Admin, s.resolve},
		{get, "/connectors/:name/dead-letters", access.Admin, s.listDeadLetters},
		{get, "/connectors/:name/dead-letters/summary", access.Read, s.summarizeDeadLetters},
		{post, "/connectors/:name/dead-letters/replay", access.Admin, s.replay},
		{get, "/connectors/:name/log", access.Read, s.getLog},
		{post, "/connectors/:name/audit", access.Admin, s.audit},
		{post, "/preview", access.Admin, s.preview},
		{post, "/connectors/:name/rebalance", access.Admin, s.rebalance},

		{get, "/cluster", access.Read, s.getCluster},
		{post, "/cluster/rebalance", access.Admin, s.rebalance},
		{put, "/cluster/workers/:id/drain", access.Admin, s.drain},
		{del, "/cluster/workers/:id/drain", access.Admin, s.undrain},

		{get, "/metrics", access.Read, s.metrics},
		{get, "/overview", access.Read, s.overview},
		{get, "/debug/pprof/:profile", access.Admin, s.profile},
		{get, "/ui", access.Open, s.console},
		{get, "/ui/:file", access.Open, s.console},

		{post, "/v0/events", access.Ingest, s.postEvents},
		{get, "/v0/pipes", access.Read, s.listPipes},
		{get, "/v0/pipes/:pipe", access.Query, s.callPipe},
		{put, "/v0/pipes/:pipe", access.Admin, s.putPipe},
		{del, "/v0/pipes/:pipe", access.Admin, s.deletePipe},
		{post, "/v0/pipes/:pipe/check", access.Admin, s.checkPipe},

		{post, api.ReportPath, access.Peer, s.peerReport},
		{post, api.CommandPath, access.Peer, s.peerCommand},
		{post, api.LevelPath, access.Peer, s.peerLevel},
	}
}
