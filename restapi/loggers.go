package restapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"millrace/worker"
	"millrace/worker/api"
)

const (
	// rootLogger is a worker's only logger.
	rootLogger = "root"
	// levelTime is how long other workers get to take a new level.
	levelTime = 3 * time.Second
)

type logger struct {
	Level        string `json:"level"`
	LastModified *int64 `json:"last_modified"`
}

func (s *server) logger() logger {
	return logger{strings.ToUpper(s.Log.GetLevel().String()), s.levelChanged.Load()}
}

func (s *server) listLoggers(c *gin.Context) error {
	return reply(c, http.StatusOK, map[string]logger{rootLogger: s.logger()}, nil)
}

func (s *server) getLogger(c *gin.Context) error {
	if !strings.EqualFold(c.Param("logger"), rootLogger) {
		return api.Errorf(api.NotFound, "Logger %s not found; the only one is %s", c.Param("logger"), rootLogger)
	}
	return reply(c, http.StatusOK, s.logger(), nil)
}

// putLogger takes any name, as Kafka Connect does, and answers with the loggers that it changed.
func (s *server) putLogger(c *gin.Context) error {
	level, err := readLevel(c)
	if err != nil {
		return err
	}
	changed := []string{}
	if strings.EqualFold(c.Param("logger"), rootLogger) {
		s.setLevel(level)
		changed = append(changed, rootLogger)
	}
	if !strings.EqualFold(c.Query("scope"), "cluster") {
		return reply(c, http.StatusOK, changed, nil)
	}
	if len(changed) > 0 {
		err = s.spreadLevel(c.Request.Context(), level)
	}
	return replyEmpty(c, http.StatusNoContent, err)
}

func (s *server) peerLevel(c *gin.Context) error {
	level, err := readLevel(c)
	if err == nil {
		s.setLevel(level)
	}
	return reply(c, http.StatusOK, s.logger(), err)
}

func readLevel(c *gin.Context) (hclog.Level, error) {
	body, err := readJSON[logger](c)
	// Log4j's two ends, by the nearest of ours.
	level := hclog.LevelFromString(strings.NewReplacer("FATAL", "ERROR", "ALL", "TRACE").Replace(strings.ToUpper(body.Level)))
	switch {
	case err != nil:
	case body.Level == "":
		err = api.Errorf(api.Invalid, "Desired 'level' parameter was not specified in request.")
	case level == hclog.NoLevel:
		err = api.Errorf(api.NotFound, "invalid log level %q; give TRACE, DEBUG, INFO, WARN, ERROR or OFF", body.Level)
	}
	return level, err
}

func (s *server) setLevel(level hclog.Level) {
	if s.Log.GetLevel() != level {
		s.Log.SetLevel(level)
		s.levelChanged.Store(new(time.Now().UnixMilli()))
	}
}

func (s *server) spreadLevel(ctx context.Context, level hclog.Level) error {
	state, etcdErr := s.Worker.State(ctx)
	ctx, cancel := context.WithTimeout(ctx, levelTime)
	defer cancel()
	var calls errgroup.Group
	for id, member := range state.Members {
		if id == s.Worker.ID {
			continue
		}
		calls.Go(func() error {
			to := worker.Peer{ID: id, Address: member.Address, Key: state.Identity.PeerKey}
			if _, err := call[logger](ctx, s.Peers, to, levelPath, logger{Level: level.String()}); err != nil {
				return api.Errorf(api.Unavailable, "worker %s keeps its level: %v", id, err)
			}
			return nil
		})
	}
	return errors.Join(calls.Wait(), etcdErr)
}
