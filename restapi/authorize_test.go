package restapi

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
)

func TestLoginsAreLimitedByName(t *testing.T) {
	token, hash := access.NewToken()
	entry := "- {name: shop, roles: [ingest, query], connectors: [clicks], pipes: [top.pages], hash: '" + hash + "'}"
	logins, err := access.Parse([]byte(entry))
	if err != nil {
		t.Fatal(err)
	}
	s := &server{Options: Options{Logins: func() *access.Logins { return logins }}}
	router := gin.New()
	for path, role := range map[string]access.Role{"/events": access.Ingest, "/pipes/:pipe": access.Query} {
		router.GET(path, s.handlerFor(route{role: role, handle: func(*gin.Context) error { return nil }}))
	}
	for path, want := range map[string]int{
		"/events?name=clicks": 200, "/events?name=orders": 403, "/events": 403, "/events?name=top.pages": 403,
		"/pipes/top.pages.json": 200, "/pipes/top.json": 403, "/pipes/clicks.csv": 403,
	} {
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "bearer "+token)
		router.ServeHTTP(response, request)
		if response.Code != want {
			t.Errorf("%s gives %d, want %d", path, response.Code, want)
		}
	}
}
