package restapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"millrace/restapi/access"
)

func TestLoginsAreLimitedByName(t *testing.T) {
	token, hash := access.NewToken()
	logins, err := access.Parse([]byte("- {name: shop, roles: [ingest, query], connectors: [clicks], pipes: [top.pages], hash: '" + hash + "'}"))
	if err != nil {
		t.Fatal(err)
	}
	s, router := &server{Options: Options{Logins: func() *access.Logins { return logins }}}, gin.New()
	for path, role := range map[string]access.Role{"/events": access.Ingest, "/pipes/:pipe": access.Query} {
		router.GET(path, s.answer(route{role: role, handle: func(*gin.Context) error { return nil }}))
	}
	for path, want := range map[string]int{
		"/events?name=clicks": 200, "/events?name=orders": 403, "/events": 403, "/events?name=top.pages": 403,
		"/pipes/top.pages.json": 200, "/pipes/top.json": 403, "/pipes/clicks.csv": 403,
	} {
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "bearer "+token)
		if router.ServeHTTP(response, request); response.Code != want {
			t.Errorf("%s gives %d, want %d", path, response.Code, want)
		}
	}
}

func TestWithhold(t *testing.T) {
	// What follows the bar must go.
	for _, text := range []string{
		`events/0 offset 7: column "id": |"Code: 516. x" is not a number`,
		`events/0 offset 7: |no table is named x`,
		`it no longer takes offset 7 of topic events: |x`,
		"ClickHouse at a: Code: 516. Authentication failed\nClickHouse at b: Code: 6. |Cannot parse string 'x'",
		"ClickHouse at a: Code: 60. Table t does not exist",
		"dial tcp 127.0.0.1:9092: connection refused",
	} {
		want, _, cut := strings.Cut(text, "|")
		if got, _, gotCut := strings.Cut(Withhold(strings.Replace(text, "|", "", 1)), "[the rest may"); got != want || gotCut != cut {
			t.Errorf("%q is cut to %q", text, got)
		}
	}
}
