package restapi

import (
	"encoding/json"
	"net/http"
)

// Starting answers while a worker waits for etcd to take its login: it is alive, and nothing more.
func Starting(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	var body any = errorBody{http.StatusServiceUnavailable, notReady}
	code := http.StatusServiceUnavailable
	switch r.URL.Path {
	case "/livez":
		code, body = http.StatusOK, message{"alive"}
	case "/health":
		body = health{"starting", notReady}
	}
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
