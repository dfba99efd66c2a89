package restapi

import (
	"math"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/internal/topic"
	"millrace/worker"
	"millrace/worker/task"
)

const maxListedLetters = 1000

func (s *server) listPartitions(c *gin.Context) error {
	partitions, err := s.Worker.Partitions(c.Request.Context(), c.Param("name"), isAdmin(c))
	return reply(c, http.StatusOK, partitions, err)
}

func (s *server) skip(c *gin.Context) error {
	number, err := parseNumber("the partition", c.Param("partition"), 0, math.MaxInt32)
	if err != nil {
		return err
	}
	p := topic.Partition{Topic: c.Param("topic"), Number: int32(number)}
	return replyEmpty(c, http.StatusAccepted, s.Worker.Skip(c.Request.Context(), c.Param("name"), p))
}

func (s *server) listBatches(c *gin.Context) error {
	batches, err := s.Worker.Batches(c.Request.Context(), c.Param("name"), isAdmin(c))
	return reply(c, http.StatusOK, batches, err)
}

func (s *server) resolve(c *gin.Context) error {
	body, err := readJSON[struct {
		Action task.Action `json:"action"`
		Table  string      `json:"table"`
	}](c)
	if err != nil {
		return err
	}
	return replyEmpty(c, http.StatusAccepted, s.Worker.Resolve(c.Request.Context(), c.Param("name"), c.Param("id"), body.Action, body.Table))
}

func (s *server) listDeadLetters(c *gin.Context) error {
	from, err := parseNumber("from", c.DefaultQuery("from", "0"), 0, math.MaxInt64)
	if err != nil {
		return err
	}
	limit, err := parseNumber("limit", c.DefaultQuery("limit", "100"), 1, maxListedLetters)
	if err != nil {
		return err
	}
	letters, err := s.Worker.DeadLetters(c.Request.Context(), c.Param("name"), from, int(limit))
	return reply(c, http.StatusOK, letters, err)
}

func (s *server) replay(c *gin.Context) error {
	replay, err := s.Worker.Replay(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusAccepted, replay, err)
}

// connectorLog is what the present workers remember of a connector.
type connectorLog struct {
	Counts task.Counts    `json:"counts"`
	Events []worker.Event `json:"events"`
}

func (s *server) getLog(c *gin.Context) error {
	name := c.Param("name")
	view, err := s.Worker.ViewOf(c.Request.Context(), worker.Query{Connector: name, Events: true, Payload: isAdmin(c)})
	return reply(c, http.StatusOK, connectorLog{view.Counts(name), view.Events(name)}, err)
}
