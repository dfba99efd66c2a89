package connectors

import (
	"fmt"
	"slices"
	"strconv"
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
	Doc      string
	// Frozen keys decide which rows a record gives.
	Frozen bool
	// SentTo names the keys, with spaces between, that hold the addresses to which a Password goes.
	SentTo string

	// set stores a value. It is also called with the default, unless that is empty.
	set func(c *Config, v value) error
}

// value is what a config gives for a key.
type value struct {
	text string
	// star is the text that stood for the * in the key's name.
	star string
}

// Keys returns every key, in the order of the reference.
func Keys() []Key {
	return slices.Concat(connectorKeys(), kafkaKeys(), clickHouseKeys(), mappingKeys(), formatKeys(), batchKeys(), errorKeys())
}

// Lookup finds the key that defines a name, and the text that stands for its *.
func Lookup(name string) (key Key, star string, ok bool) {
	for _, key := range Keys() {
		if star, ok := key.match(name); ok {
			return key, star, true
		}
	}
	return Key{}, "", false
}

func (k Key) match(name string) (star string, ok bool) {
	prefix, suffix, wild := strings.Cut(k.Name, "*")
	if !wild {
		return "", name == k.Name
	}
	rest, hasPrefix := strings.CutPrefix(name, prefix)
	star, hasSuffix := strings.CutSuffix(rest, suffix)
	return star, hasPrefix && hasSuffix && star != ""
}

// Nearest returns the known name that is fewest edits away from a mistyped one.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), 100)])
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(name, strings.ToLower(a)) - levenshtein.ComputeDistance(name, strings.ToLower(b))
	})
}

func group(name string, keys ...Key) []Key {
	for i := range keys {
		keys[i].Group = name
	}
	return keys
}

// text, flag, count and list build the set function of a key from the field that it fills.

func text(field func(*Config) *string) func(*Config, value) error {
	return func(c *Config, v value) error {
		*field(c) = v.text
		return nil
	}
}

func flag(field func(*Config) *bool) func(*Config, value) error {
	return func(c *Config, v value) (err error) {
		if *field(c), err = strconv.ParseBool(strings.ToLower(v.text)); err != nil {
			return fmt.Errorf("%q is neither true nor false", v.text)
		}
		return nil
	}
}

// is sets a field to whether the value is the given one of the key's choices.
func is(choice string, field func(*Config) *bool) func(*Config, value) error {
	return func(c *Config, v value) error {
		*field(c) = v.text == choice
		return nil
	}
}

func count(most int, field func(*Config) *int) func(*Config, value) error {
	return func(c *Config, v value) (err error) {
		*field(c), err = v.count(most)
		return err
	}
}

func (v value) count(most int) (int, error) {
	n, err := strconv.Atoi(v.text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", v.text, most)
	}
	return n, nil
}

// list splits at commas, and drops blanks and repeats.
func (v value) list() []string {
	var items []string
	for item := range strings.SplitSeq(v.text, ",") {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
