package restapi

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/api"
)

var statusByReason = map[api.Reason]int{
	api.Invalid:     http.StatusBadRequest,
	api.NotFound:    http.StatusNotFound,
	api.Conflict:    http.StatusConflict,
	api.Unavailable: http.StatusServiceUnavailable,
	api.Busy:        http.StatusTooManyRequests,
	api.TooLarge:    http.StatusRequestEntityTooLarge,
	api.Late:        http.StatusGatewayTimeout,
}

// reply writes a handler's result if err is nil. It returns err, which handlerFor then writes.
func reply[T any](c *gin.Context, code int, body T, err error) error {
	if err == nil {
		c.JSON(code, body)
	}
	return err
}

// replyEmpty is reply without a body.
func replyEmpty(c *gin.Context, code int, err error) error {
	if err == nil {
		c.Status(code)
	}
	return err
}

// replyError writes an error and ends the request.
func replyError(c *gin.Context, code int, message string) {
	if code == http.StatusTooManyRequests {
		c.Header("Retry-After", "1")
	}
	c.AbortWithStatusJSON(code, api.NewHTTPError(code, message))
}

// statusOf returns the HTTP status with which an error is answered.
func statusOf(err error) int {
	if httpErr, ok := errors.AsType[*api.HTTPError](err); ok {
		return httpErr.Code
	}
	if apiErr, ok := errors.AsType[*api.Error](err); ok {
		return statusByReason[apiErr.Reason]
	}
	_, invalidConfig := errors.AsType[connectors.Problems](err)
	switch {
	case invalidConfig:
		return http.StatusBadRequest
	case errors.Is(err, coordinator.ErrStale):
		return http.StatusConflict
	case errors.Is(err, coordinator.ErrEtcd):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
