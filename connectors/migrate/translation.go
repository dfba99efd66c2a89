// Package migrate translates what other loaders were told into Millrace's own keys: configs of the
// official ClickHouse sink (Connect), and Kafka engine SQL, Tinybird files and worker properties
// (Import). It reads no server, and nothing else in Millrace knows of those other names.
package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Problem is one key that cannot be translated.
type Problem struct{ Key, Message string }

// Translation is a config in Millrace's keys.
type Translation struct {
	Config map[string]string
	// Origin names, for a key of Config, the user's key that it came from.
	Origin   map[string]string
	Problems []Problem
}

// translator takes keys out of its input as it reads them, so that none is passed over unseen.
type translator struct {
	Translation
	in map[string]string
	// resolve replaces the references in a value that must be taken apart.
	resolve func(string) (string, error)
}

func newTranslator(in map[string]string) *translator {
	return &translator{
		Translation: Translation{Config: map[string]string{}, Origin: map[string]string{}},
		in:          maps.Clone(in), resolve: func(text string) (string, error) { return text, nil },
	}
}

// take returns a key's value, with its references as they are.
func (t *translator) take(key string) string {
	text := t.in[key]
	delete(t.in, key)
	return strings.TrimSpace(text)
}

// read returns a key's value, with its references replaced.
func (t *translator) read(key string) string {
	text, err := t.resolve(t.take(key))
	if err != nil {
		t.refuse(key, "%v", err)
	}
	return text
}

func (t *translator) flag(key string, unset bool) bool {
	text := t.read(key)
	if text == "" {
		return unset
	}
	on, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		t.refuse(key, "%q is neither true nor false", text)
	}
	return on
}

func (t *translator) list(key, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(t.read(key), separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// pairs reads a list such as a=1,b=2.
func (t *translator) pairs(key, separator, sign string) [][2]string {
	var pairs [][2]string
	for _, item := range t.list(key, separator) {
		name, value, _ := strings.Cut(item, sign)
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); name == "" || value == "" {
			t.refuse(key, "%q is not NAME%sVALUE", item, sign)
			continue
		}
		pairs = append(pairs, [2]string{name, value})
	}
	return pairs
}

// left returns the keys under a prefix that are still unread.
func (t *translator) left(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.in)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

func (t *translator) ignore(prefix string, names ...string) {
	for _, name := range names {
		delete(t.in, prefix+name)
	}
}

// refuseLeft refuses the unread keys under a prefix, since nobody knows what they would have done.
func (t *translator) refuseLeft(prefix string) {
	for _, key := range t.left(prefix) {
		if t.take(key) != "" {
			t.refuse(key, "is not supported, and could change the rows; correct or remove it")
		}
	}
}

// set gives one of our keys a value, unless that is empty.
func (t *translator) set(key, value, origin string) {
	if value != "" {
		t.Config[key], t.Origin[key] = value, origin
	}
}

func (t *translator) move(from, to string) { t.set(to, t.take(from), from) }

func (t *translator) refuse(key, format string, args ...any) {
	t.Problems = append(t.Problems, Problem{key, fmt.Sprintf(format, args...)})
}
