package restapi

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"millrace/restapi/access"
)

func TestOpenAPIMatchesTheRoutes(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromData(openAPIDocument)
	if err == nil {
		err = document.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]bool{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			role := operation.Extensions["x-role"]
			documented[fmt.Sprintf("%s %s (x-role: %v)", method, path, role)] = true
			open := operation.Security != nil && len(*operation.Security) == 0
			if open != (role == string(access.Open)) {
				t.Errorf("%s %s: write `security: []` on the open routes and on no other", method, path)
			}
		}
	}
	parameter := regexp.MustCompile(`[:*](\w+)`)
	for _, r := range (&server{}).routes() {
		name := fmt.Sprintf("%s %s (x-role: %s)", r.method, parameter.ReplaceAllString(r.path, "{$1}"), r.role)
		if !documented[name] && r.role != access.Peer {
			t.Errorf("openapi.yaml lacks %s", name)
		}
		delete(documented, name)
	}
	for name := range documented {
		t.Errorf("openapi.yaml has %s, which is no route", name)
	}
}
