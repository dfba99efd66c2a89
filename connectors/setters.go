package connectors

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// value is what a config gives for a key.
type value struct {
	text string
	// wildcard is the text that stood for the * in the key's name.
	wildcard string
}

// count parses a whole number from 1 to a limit.
func (v value) count(limit int) (int, error) {
	n, err := strconv.Atoi(v.text)
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", v.text, limit)
	}
	return n, nil
}

// list splits at commas, and leaves out empty and repeated items.
func (v value) list() []string {
	var items []string
	for item := range strings.SplitSeq(v.text, ",") {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// setter checks a key's value and stores it. The functions below build one from the field that it fills.
type setter func(c *Config, v value) error

func setText(field func(*Config) *string) setter {
	return func(c *Config, v value) error {
		*field(c) = v.text
		return nil
	}
}

func setBool(field func(*Config) *bool) setter {
	return func(c *Config, v value) error {
		on, err := strconv.ParseBool(strings.ToLower(v.text))
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", v.text)
		}
		*field(c) = on
		return nil
	}
}

// setIfChosen sets a field to whether the value is the given one of the key's choices.
func setIfChosen(choice string, field func(*Config) *bool) setter {
	return func(c *Config, v value) error {
		*field(c) = v.text == choice
		return nil
	}
}

func setCount(limit int, field func(*Config) *int) setter {
	return func(c *Config, v value) (err error) {
		*field(c), err = v.count(limit)
		return err
	}
}

// setByColumn is for a key whose * is a column's name.
func setByColumn(field func(*Config) *map[string]string) setter {
	return func(c *Config, v value) error {
		if *field(c) == nil {
			*field(c) = map[string]string{}
		}
		(*field(c))[v.wildcard] = v.text
		return nil
	}
}

// setByNumber is for a key whose * is its place in a list.
func setByNumber(field func(*Config) *map[int]string) setter {
	return func(c *Config, v value) error {
		n, err := strconv.Atoi(v.wildcard)
		if err != nil || n < 1 || strconv.Itoa(n) != v.wildcard {
			return fmt.Errorf("%q in the key's name is not 1, 2 or a later number", v.wildcard)
		}
		if *field(c) == nil {
			*field(c) = map[int]string{}
		}
		(*field(c))[n] = v.text
		return nil
	}
}
