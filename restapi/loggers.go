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

	"millrace/worker/api"
)

const (
	// rootLogger is a worker's only logger.
	rootLogger = "root"
	// levelTimeout is how long other workers get to accept a new level.
	levelTimeout = 3 * time.Second
)

func (s *server) logger() api.Logger {
	return api.Logger{Level: strings.ToUpper(s.Log.GetLevel().String()), LastModified: s.levelChanged.Load()}
}

func (s *server) listLoggers(c *gin.Context) error {
	return reply(c, http.StatusOK, map[string]api.Logger{rootLogger: s.logger()}, nil)
}

func (s *server) getLogger(c *gin.Context) error {
	if !strings.EqualFold(c.Param("logger"), rootLogger) {
		return api.Errorf(api.NotFound, "Logger %s not found; the only one is %s", c.Param("logger"), rootLogger)
	}
	return reply(c, http.StatusOK, s.logger(), nil)
}

// putLogger accepts any name, as Kafka Connect does, and answers with the loggers that it changed.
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
		err = s.setPeerLevels(c.Request.Context(), level)
	}
	return replyEmpty(c, http.StatusNoContent, err)
}

// readLevel reads a log level by its name in Log4j, which Kafka Connect's clients use.
func readLevel(c *gin.Context) (hclog.Level, error) {
	body, err := readJSON[api.Logger](c)
	if err != nil {
		return hclog.NoLevel, err
	}
	if body.Level == "" {
		return hclog.NoLevel, api.Errorf(api.Invalid, "Desired 'level' parameter was not specified in request.")
	}
	// hclog lacks Log4j's highest and lowest level, so the nearest one stands in for each.
	name := strings.NewReplacer("FATAL", "ERROR", "ALL", "TRACE").Replace(strings.ToUpper(body.Level))
	level := hclog.LevelFromString(name)
	if level == hclog.NoLevel {
		return level, api.Errorf(api.NotFound,
			"invalid log level %q; give TRACE, DEBUG, INFO, WARN, ERROR or OFF", body.Level)
	}
	return level, nil
}

func (s *server) setLevel(level hclog.Level) {
	if s.Log.GetLevel() != level {
		s.Log.SetLevel(level)
		s.levelChanged.Store(new(time.Now().UnixMilli()))
	}
}

func (s *server) setPeerLevels(ctx context.Context, level hclog.Level) error {
	state, etcdErr := s.Worker.State(ctx)
	ctx, cancel := context.WithTimeout(ctx, levelTimeout)
	defer cancel()
	var calls errgroup.Group
	for id := range state.Members {
		if id == s.Worker.ID {
			continue
		}
		calls.Go(func() error {
			if err := s.Peers.SetLogLevel(ctx, api.PeerOf(state, id), level.String()); err != nil {
				return api.Errorf(api.Unavailable, "worker %s keeps its level: %v", id, err)
			}
			return nil
		})
	}
	return errors.Join(calls.Wait(), etcdErr)
}
