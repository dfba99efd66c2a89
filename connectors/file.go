package connectors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxKeyBytes limits the name of a nested key. That also stops the recursion into a YAML alias that contains itself.
const maxKeyBytes = 1000

// ReadDocuments returns the documents of a YAML or JSON file that are not empty.
func ReadDocuments(text []byte) (documents []*yaml.Node, err error) {
	// The YAML parser itself reads UTF-16 that has a byte-order mark, as PowerShell writes it.
	isUTF16 := bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
	if err := cmp.Or(CheckText(text), checkComments(text)); err != nil && !isUTF16 {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(jsonAsYAML(text)))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, syntaxError(text, err)
		case document.Content[0].ShortTag() != "!!null":
			if err := checkIndents(&document); err != nil {
				return nil, err
			}
			documents = append(documents, document.Content[0])
		}
	}
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// jsonAsYAML rewrites what JSON has and the YAML parser lacks: the escapes \/ and \ud83d\ude00, and
// one value after another, as jq prints them. Any other text stays as it is.
func jsonAsYAML(text []byte) []byte {
	var values [][]byte
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return bytes.Join(values, []byte("\n--- "))
		} else if err != nil {
			return text
		}
		values = append(values, jsonString.ReplaceAllFunc(value, func(quoted []byte) []byte {
			var s string
			_ = json.Unmarshal(quoted, &s) // The decoder has already checked it.
			return strconv.AppendQuote(nil, s)
		}))
	}
}

// ParseFile reads a file that holds one config.
func ParseFile(text []byte) (map[string]string, error) {
	documents, err := ReadDocuments(text)
	switch {
	case len(documents) > 1:
		return nil, errors.New("it has several documents; keep one")
	case len(documents) == 0:
		return map[string]string{}, err
	}
	return Flatten(documents[0])
}

// Flatten returns a config as text. Values stay as written, so 007 is not 7. A list is joined with
// commas, nested keys are joined with dots, and null leaves its key out.
func Flatten(node *yaml.Node) (map[string]string, error) {
	config := map[string]string{}
	return config, flatten(config, "", node)
}

func flatten(config map[string]string, prefix string, node *yaml.Node) error {
	var fields map[string]yaml.Node
	if node.Decode(&fields) != nil || len(prefix) > maxKeyBytes {
		return fmt.Errorf("line %d: write each key once, with its value, such as `clickhouse.user: loader`", node.Line)
	}
	for key, field := range fields {
		name := prefix + key
		v := &field
		if v.Alias != nil {
			v = v.Alias
		}
		if holdsNestedKeys(v) {
			if err := flatten(config, name+".", v); err != nil {
				return err
			}
			continue
		}
		text, ok := textOf(name, v)
		switch _, twice := config[name]; {
		case !ok:
			return fmt.Errorf("line %d: put quotes around the value of %s", field.Line, name)
		case twice:
			return fmt.Errorf("line %d: %s is given twice; keep one", field.Line, name)
		case v.ShortTag() != "!!null":
			config[name] = text
		}
	}
	return nil
}

// holdsNestedKeys reports whether a value is a mapping that the user meant as one. To YAML, a placeholder such as
// {topic} without quotes is a mapping too, in which the key has no value.
func holdsNestedKeys(v *yaml.Node) bool {
	if v.Kind != yaml.MappingNode || len(v.Content) == 0 {
		return false
	}
	isPlaceholder := v.Style == yaml.FlowStyle && v.Content[1].ShortTag() == "!!null"
	return !isPlaceholder
}

// textOf returns a value as text. It reports false if YAML has taken part of the value for its own syntax, as it does
// with a password that starts with !, & or [.
func textOf(name string, v *yaml.Node) (text string, ok bool) {
	if v.Kind == yaml.ScalarNode {
		hasCustomTag := !strings.HasPrefix(v.ShortTag(), "!!")
		isOnlyAnchor := v.Anchor != "" && v.Value == ""
		return v.Value, !hasCustomTag && !isOnlyAnchor
	}
	var list []string
	if v.Decode(&list) != nil {
		return "", false
	}
	text = strings.Join(list, ",")
	// Without quotes, Hidden is a list to YAML.
	if "["+text+"]" == Hidden {
		return Hidden, true
	}
	key, _, _ := Lookup(name)
	return text, key.Type == List
}
