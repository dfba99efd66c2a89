package restapi

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"millrace/internal/topic"
	"millrace/worker"
	"millrace/worker/api"
)

// offsetsBody is Kafka Connect's shape of a sink's offsets. Numbers may come as strings.
type offsetsBody struct {
	Offsets []offsetEntry `json:"offsets"`
}

type offsetEntry struct {
	Partition struct {
		Topic  string      `json:"kafka_topic"`
		Number json.Number `json:"kafka_partition"`
	} `json:"partition"`
	// Offset is null to forget the partition's offset.
	Offset json.RawMessage `json:"offset"`
}

type offsetValue struct {
	Offset json.Number `json:"kafka_offset,omitempty"`
	// Timestamp is an RFC 3339 time, in place of Offset.
	Timestamp *time.Time `json:"timestamp,omitempty"`
}

type message struct {
	Message string `json:"message"`
}

func (s *server) getOffsets(c *gin.Context) error {
	positions, err := s.Worker.Offsets(c.Request.Context(), c.Param("name"))
	body := offsetsBody{Offsets: []offsetEntry{}}
	for _, p := range positions.Partitions() {
		var entry offsetEntry
		entry.Partition.Topic, entry.Partition.Number = p.Topic, json.Number(strconv.Itoa(int(p.Number)))
		entry.Offset = json.RawMessage(`{"kafka_offset":` + strconv.FormatInt(positions[p].Offset, 10) + "}")
		body.Offsets = append(body.Offsets, entry)
	}
	return reply(c, http.StatusOK, body, err)
}

func (s *server) alterOffsets(c *gin.Context) error {
	body, err := readJSON[offsetsBody](c)
	if err != nil {
		return api.Errorf(api.Invalid, "%v", err)
	}
	if len(body.Offsets) == 0 {
		return api.Errorf(api.Invalid, "Partitions / offsets need to be provided for an alter offsets request")
	}
	var changes []worker.OffsetChange
	for _, entry := range body.Offsets {
		change, err := entry.change()
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	err = s.Worker.AlterOffsets(c.Request.Context(), c.Param("name"), changes)
	return reply(c, http.StatusOK, message{"The offsets for this connector have been altered successfully"}, err)
}

func (e offsetEntry) change() (change worker.OffsetChange, err error) {
	number, err := parseNumber("kafka_partition", e.Partition.Number.String(), 0, math.MaxInt32)
	change.Partition = topic.Partition{Topic: e.Partition.Topic, Number: int32(number)}
	if err != nil || strings.TrimSpace(string(e.Offset)) == "null" {
		return change, err
	}
	var value offsetValue
	if json.Unmarshal(e.Offset, &value) != nil || (value.Offset == "") == (value.Timestamp == nil) {
		return change, api.Errorf(api.Invalid,
			`each "offset" must be {"kafka_offset": 123}, {"timestamp": "2026-01-31T12:00:00Z"} or null`)
	}
	if change.Time = value.Timestamp; change.Time != nil {
		return change, nil
	}
	offset, err := parseNumber("kafka_offset", value.Offset.String(), 0, math.MaxInt64)
	change.Offset = &offset
	return change, err
}

func (s *server) resetOffsets(c *gin.Context) error {
	err := s.Worker.ResetOffsets(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, message{"The offsets for this connector have been reset successfully"}, err)
}
