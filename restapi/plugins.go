package restapi

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"millrace/connectors"
	"millrace/worker/api"
)

type plugin struct {
	Class   string `json:"class"`
	Type    string `json:"type"`
	Version string `json:"version"`
}

func (s *server) listPlugins(c *gin.Context) error {
	return reply(c, http.StatusOK, []plugin{{connectors.Class, "sink", s.Version}}, nil)
}

// isPlugin takes a class by its full name, its simple name or its alias.
func isPlugin(class string) bool {
	return strings.TrimSuffix(class[strings.LastIndex(class, ".")+1:], "Connector") == connectors.Class
}

// keyDefinition is Kafka Connect's description of a config key.
type keyDefinition struct {
	Name          string          `json:"name"`
	Type          connectors.Type `json:"type"`
	Required      bool            `json:"required"`
	Default       *string         `json:"default_value"`
	Importance    string          `json:"importance"`
	Documentation string          `json:"documentation"`
	Group         string          `json:"group"`
	Width         string          `json:"width"`
	DisplayName   string          `json:"display_name"`
	Dependents    []string        `json:"dependents"`
	// Releases of Kafka Connect differ in their name for it.
	Order        int `json:"order"`
	OrderInGroup int `json:"order_in_group"`
}

func define(key connectors.Key, order int) keyDefinition {
	d := keyDefinition{
		Name: key.Name, Type: key.Type, Required: key.Required, Importance: "MEDIUM", Documentation: key.Doc,
		Group: key.Group, Width: "MEDIUM", DisplayName: key.Name, Dependents: []string{}, Order: order, OrderInGroup: order,
	}
	if key.Default != "" {
		d.Default = &key.Default
	}
	if key.Required || key.Name == "topics" {
		d.Importance = "HIGH"
	}
	return d
}

func (s *server) listKeys(c *gin.Context) error {
	if !isPlugin(c.Param("plugin")) {
		return api.Errorf(api.NotFound, "Unknown plugin %s; the only one is %s", c.Param("plugin"), connectors.Class)
	}
	var definitions []keyDefinition
	for i, key := range connectors.Keys() {
		definitions = append(definitions, define(key, i+1))
	}
	return reply(c, http.StatusOK, definitions, nil)
}

type validation struct {
	Name       string       `json:"name"`
	ErrorCount int          `json:"error_count"`
	Groups     []string     `json:"groups"`
	Configs    []checkedKey `json:"configs"`
}

type checkedKey struct {
	Definition keyDefinition `json:"definition"`
	Value      checkedValue  `json:"value"`
}

type checkedValue struct {
	Name        string   `json:"name"`
	Value       *string  `json:"value"`
	Recommended []string `json:"recommended_values"`
	Errors      []string `json:"errors"`
	Visible     bool     `json:"visible"`
}

func (s *server) validate(c *gin.Context) error {
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	class := strings.TrimSpace(config["connector.class"])
	if !isPlugin(class) || !isPlugin(c.Param("plugin")) {
		return api.Errorf(api.Invalid, "connector.class (%q) and the plugin in the path (%q) must both be %s", class, c.Param("plugin"), connectors.Class)
	}
	verdict, err := s.Worker.Check(c.Request.Context(), config)
	return reply(c, http.StatusOK, describe(class, connectors.Hide(config), verdict.Problems), err)
}

// describe lists every key that is defined, given or at fault.
func describe(class string, shown map[string]string, problems connectors.Problems) validation {
	errs, others := map[string][]string{}, maps.Clone(shown)
	for _, p := range problems {
		errs[p.Key], others[p.Key] = append(errs[p.Key], p.Message), ""
	}
	keys := slices.DeleteFunc(connectors.Keys(), func(key connectors.Key) bool { return strings.Contains(key.Name, "*") })
	for _, key := range keys {
		delete(others, key.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		key, _, known := connectors.Lookup(name)
		if !known {
			key = connectors.Key{Type: connectors.String, Group: "Other"}
		}
		key.Name = name
		keys = append(keys, key)
	}
	v := validation{Name: class, ErrorCount: len(problems)}
	for i, key := range keys {
		d := define(key, i+1)
		value := checkedValue{key.Name, d.Default, append([]string{}, key.Choices...), append([]string{}, errs[key.Name]...), true}
		if text, given := shown[key.Name]; given {
			value.Value = &text
		}
		if v.Configs = append(v.Configs, checkedKey{d, value}); !slices.Contains(v.Groups, key.Group) {
			v.Groups = append(v.Groups, key.Group)
		}
	}
	return v
}
