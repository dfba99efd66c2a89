package restapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/worker/api"
)

func (s *server) getOffsets(c *gin.Context) error {
	offsets, err := s.admin.Offsets(c.Request.Context(), c.Param("name"))
	return reply(c, http.StatusOK, offsets, err)
}

func (s *server) alterOffsets(c *gin.Context) error {
	body, err := readJSON[api.Offsets](c)
	if err != nil {
		// encoding/json gives an error of no particular type for a string that should hold a number.
		return api.Errorf(api.Invalid, "%v", err)
	}
	if len(body.Offsets) == 0 {
		return api.Errorf(api.Invalid, "Partitions / offsets need to be provided for an alter offsets request")
	}
	var changes []api.ParsedOffset
	for _, entry := range body.Offsets {
		change, err := entry.Parse()
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	err = s.admin.AlterOffsets(c.Request.Context(), c.Param("name"), changes)
	done := api.Message{Message: "The offsets for this connector have been altered successfully"}
	return reply(c, http.StatusOK, done, err)
}

func (s *server) resetOffsets(c *gin.Context) error {
	err := s.admin.ResetOffsets(c.Request.Context(), c.Param("name"))
	done := api.Message{Message: "The offsets for this connector have been reset successfully"}
	return reply(c, http.StatusOK, done, err)
}
