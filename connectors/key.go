package connectors

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Type is a key's type, by Kafka Connect's name for it.
type Type string

// The types of keys. Literal values of a Password are hidden in replies.
const (
	String   Type = "STRING"
	Boolean  Type = "BOOLEAN"
	Int      Type = "INT"
	List     Type = "LIST"
	Password Type = "PASSWORD"
)

// Key defines one config key. Validation, the plugin API and the reference all derive from it.
type Key struct {
	// Name may hold one *, which stands for any text.
	Name     string
	Type     Type
	Group    string
	Default  string
	Required bool
	Choices  []string
	// Doc is shown in docs/configuration.md, the plugin API and the console's form, so it must make sense by itself.
	Doc string
	// DecidesRows is set if the key affects which rows a record gives.
	DecidesRows bool
	// SentTo names the keys that hold the addresses to which a Password is sent.
	SentTo []string

	// set stores a value. It is also called with the default, unless that is empty.
	set setter
}

// Keys returns every key, in the order in which they are documented and parsed.
func Keys() []Key {
	return slices.Concat(connectorKeys(), kafkaKeys(), clickHouseKeys(), mappingKeys(), formatKeys(), registryKeys(),
		batchKeys(), errorKeys())
}

// Lookup finds the key that defines a name, and the text that stands for its *.
func Lookup(name string) (key Key, wildcard string, ok bool) {
	for _, key := range Keys() {
		if wildcard, ok := key.match(name); ok {
			return key, wildcard, true
		}
	}
	return Key{}, "", false
}

func (k Key) match(name string) (wildcard string, ok bool) {
	prefix, suffix, hasWildcard := strings.Cut(k.Name, "*")
	if !hasWildcard {
		return "", name == k.Name
	}
	rest, hasPrefix := strings.CutPrefix(name, prefix)
	wildcard, hasSuffix := strings.CutSuffix(rest, suffix)
	return wildcard, hasPrefix && hasSuffix && wildcard != ""
}

// Nearest returns the known name that is fewest edits away from a mistyped one.
func Nearest(name string, known []string) string {
	const maxComparedBytes = 100
	name = strings.ToLower(name[:min(len(name), maxComparedBytes)])
	distance := func(other string) int { return levenshtein.ComputeDistance(name, strings.ToLower(other)) }
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}

// group puts keys under a heading.
func group(name string, keys []Key) []Key {
	for i := range keys {
		keys[i].Group = name
	}
	return keys
}
