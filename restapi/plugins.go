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

func (s *server) listPlugins(c *gin.Context) error {
	plugin := api.Plugin{Class: connectors.Class, Type: api.SinkType, Version: s.Version}
	return reply(c, http.StatusOK, []api.Plugin{plugin}, nil)
}

// isPlugin reports whether a class is Millrace's. As in Kafka Connect, the Java package and a trailing
// "Connector" make no difference.
func isPlugin(class string) bool {
	simpleName := class[strings.LastIndex(class, ".")+1:]
	return strings.TrimSuffix(simpleName, "Connector") == connectors.Class
}

func defineKey(key connectors.Key, order int) api.KeyDefinition {
	d := api.KeyDefinition{
		Name:          key.Name,
		Type:          key.Type,
		Required:      key.Required,
		Importance:    "MEDIUM",
		Documentation: key.Doc,
		Group:         key.Group,
		Width:         "MEDIUM",
		DisplayName:   key.Name,
		Dependents:    []string{},
		Order:         order,
		OrderInGroup:  order,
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
	var definitions []api.KeyDefinition
	for i, key := range connectors.Keys() {
		definitions = append(definitions, defineKey(key, i+1))
	}
	return reply(c, http.StatusOK, definitions, nil)
}

func (s *server) validate(c *gin.Context) error {
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	class := strings.TrimSpace(config["connector.class"])
	if !isPlugin(class) || !isPlugin(c.Param("plugin")) {
		return api.Errorf(api.Invalid, "connector.class (%q) and the plugin in the path (%q) must both be %s",
			class, c.Param("plugin"), connectors.Class)
	}
	diff, err := s.admin.Check(c.Request.Context(), config)
	return reply(c, http.StatusOK, describeValidation(class, connectors.Hide(config), diff.Problems), err)
}

// describeValidation lists each key with its value and its problems. The config's secrets must be hidden.
func describeValidation(class string, config map[string]string, problems connectors.Problems) api.Validation {
	messages := map[string][]string{}
	for _, problem := range problems {
		messages[problem.Key] = append(messages[problem.Key], problem.Message)
	}
	mentioned := slices.AppendSeq(slices.Collect(maps.Keys(config)), maps.Keys(messages))
	validation := api.Validation{Name: class, ErrorCount: len(problems)}
	for i, key := range keysToList(mentioned) {
		definition := defineKey(key, i+1)
		value := api.ValidatedValue{
			Name:        key.Name,
			Value:       definition.Default,
			Recommended: append([]string{}, key.Choices...),
			Errors:      append([]string{}, messages[key.Name]...),
			Visible:     true,
		}
		if text, given := config[key.Name]; given {
			value.Value = &text
		}
		validation.Configs = append(validation.Configs, api.ValidatedKey{Definition: definition, Value: value})
		if !slices.Contains(validation.Groups, key.Group) {
			validation.Groups = append(validation.Groups, key.Group)
		}
	}
	return validation
}

// keysToList returns the keys that have a fixed name, and after them the other mentioned ones. Those either match a
// pattern with a wildcard, or are unknown.
func keysToList(mentioned []string) []connectors.Key {
	keys := slices.DeleteFunc(connectors.Keys(), func(key connectors.Key) bool { return strings.Contains(key.Name, "*") })
	listed := map[string]bool{}
	for _, key := range keys {
		listed[key.Name] = true
	}
	slices.Sort(mentioned)
	for _, name := range mentioned {
		if listed[name] {
			continue
		}
		listed[name] = true
		key, _, known := connectors.Lookup(name)
		if !known {
			key = connectors.Key{Type: connectors.String, Group: "Other"}
		}
		key.Name = name
		keys = append(keys, key)
	}
	return keys
}
