package restapi

import (
	"math"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/internal/topic"
	"millrace/worker/api"
)

const maxListedDeadLetters = 1000

func (s *server) listPartitions(c *gin.Context) error {
	partitions, err := s.admin.Partitions(c.Request.Context(), c.Param("name"), isAdmin(c))
	return reply(c, http.StatusOK, partitions, err)
}

func (s *server) skip(c *gin.Context) error {
	number, err := api.ParseNumber("the partition", c.Param("partition"), 0, math.MaxInt32)
	if err != nil {
		return err
	}
	p := topic.Partition{Topic: c.Param("topic"), Number: int32(number)}
	return replyEmpty(c, http.StatusAccepted, s.admin.Skip(c.Request.Context(), c.Param("name"), p))
}

func (s *server) listBatches(c *gin.Context) error {
	batches, err := s.admin.Batches(c.Request.Context(), c.Param("name"), isAdmin(c))
	return reply(c, http.StatusOK, batches, err)
}

func (s *server) resolve(c *gin.Context) error {
	body, err := readJSON[api.ResolveRequest](c)
	if err != nil {
		return err
	}
	err = s.admin.Resolve(c.Request.Context(), c.Param("name"), c.Param("id"), body)
	return replyEmpty(c, http.StatusAccepted, err)
}

func (s *server) listDeadLetters(c *gin.Context) error {
	from, err := api.ParseNumber("from", c.DefaultQuery("from", "0"), 0, math.MaxInt64)
	if err != nil {
		return err
	}
	limit, err := api.ParseNumber("limit", c.DefaultQuery("limit", "100"), 1, maxListedDeadLetters)
	if err != nil {
		return err
	}
	deadLetters, err := s.admin.DeadLetters(c.Request.Context(), c.Param("name"), from, int(limit))
	return reply(c, http.StatusOK, deadLetters, err)
}

func (s *server) summarizeDeadLetters(c *gin.Context) error {
	summary, err := s.admin.DeadLetterSummary(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, summary, err)
}

func (s *server) replay(c *gin.Context) error {
	replay, err := s.admin.Replay(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusAccepted, replay, err)
}

func (s *server) getLog(c *gin.Context) error {
	log, err := s.admin.Log(c.Request.Context(), c.Param("name"), isAdmin(c))
	return reply(c, http.StatusOK, log, err)
}
