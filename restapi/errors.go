package restapi

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/coordinator"
	"millrace/worker/api"
)

// errorBody is Kafka Connect's shape of an error.
type errorBody struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (e *errorBody) Error() string { return e.Message }

func refuse(c *gin.Context, code int, message string) {
	if code == http.StatusTooManyRequests {
		c.Header("Retry-After", "1")
	}
	c.AbortWithStatusJSON(code, errorBody{code, message})
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*errorBody](err); ok {
		return e.Code
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return map[api.Reason]int{
			api.Invalid: http.StatusBadRequest, api.NotFound: http.StatusNotFound,
			api.Conflict: http.StatusConflict, api.Unavailable: http.StatusServiceUnavailable,
			api.Busy: http.StatusTooManyRequests, api.TooLarge: http.StatusRequestEntityTooLarge, api.Late: http.StatusGatewayTimeout,
		}[refusal.Reason]
	}
	_, invalid := errors.AsType[connectors.Problems](err)
	switch {
	case invalid:
		return http.StatusBadRequest
	case errors.Is(err, coordinator.ErrStale):
		return http.StatusConflict
	case errors.Is(err, coordinator.ErrEtcd):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
