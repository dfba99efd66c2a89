// Package translate holds what every translation of another loader's config needs: a Translator that keeps track of
// the keys that have been read, and the translation of Kafka client keys and ClickHouse settings.
package translate

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Problem is one key that cannot be translated.
type Problem struct{ Key, Message string }

// Result is a config in Millrace's keys.
type Result struct {
	Config map[string]string
	// Origin holds, for a key of Config, the user's key that it was translated from.
	Origin   map[string]string
	Problems []Problem
}

// Translator builds a Result from another loader's keys. Reading a key removes it from Unread, so that whatever is
// left at the end can be refused and is never silently ignored.
type Translator struct {
	Result
	Unread map[string]string
	// Resolve replaces references such as ${env:NAME} in a value. By default it leaves them as they are.
	Resolve func(string) (string, error)
}

// New returns a Translator for a copy of some keys, which may be nil.
func New(keys map[string]string) *Translator {
	t := &Translator{
		Result:  Result{Config: map[string]string{}, Origin: map[string]string{}},
		Unread:  map[string]string{},
		Resolve: func(text string) (string, error) { return text, nil },
	}
	maps.Copy(t.Unread, keys)
	return t
}

// Take reads a key, and leaves the references in its value as they are.
func (t *Translator) Take(key string) string {
	text := t.Unread[key]
	delete(t.Unread, key)
	return strings.TrimSpace(text)
}

// Read reads a key, and resolves the references in its value. It is for values that must be interpreted here.
func (t *Translator) Read(key string) string {
	text, err := t.Resolve(t.Take(key))
	if err != nil {
		t.Refuse(key, "%v", err)
	}
	return text
}

// Bool reads a key that is true or false.
func (t *Translator) Bool(key string, ifUnset bool) bool {
	text := t.Read(key)
	if text == "" {
		return ifUnset
	}
	on, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		t.Refuse(key, "%q is neither true nor false", text)
	}
	return on
}

// List reads a key that holds a list, and leaves out empty items.
func (t *Translator) List(key, separator string) []string {
	var items []string
	for item := range strings.SplitSeq(t.Read(key), separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Pair is one item of a list such as a=1,b=2.
type Pair struct{ Name, Value string }

// Pairs reads a key that holds a list such as a=1,b=2, in which the separator is "," and the sign is "=".
func (t *Translator) Pairs(key, separator, sign string) []Pair {
	var pairs []Pair
	for _, item := range t.List(key, separator) {
		name, value, _ := strings.Cut(item, sign)
		pair := Pair{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)}
		if pair.Name == "" || pair.Value == "" {
			t.Refuse(key, "%q is not NAME%sVALUE", item, sign)
			continue
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

// AcceptOnly reads a key, and refuses it unless it is unset or is one of the spellings of the only supported value.
func (t *Translator) AcceptOnly(key string, spellings ...string) {
	given := cmp.Or(t.Read(key), spellings[0])
	if !slices.ContainsFunc(spellings, func(spelling string) bool { return strings.EqualFold(given, spelling) }) {
		t.Refuse(key, "%q is not supported; only %s is", given, spellings[0])
	}
}

// UnreadKeys returns the unread keys that start with a prefix, in order.
func (t *Translator) UnreadKeys(prefix string) []string {
	keys := slices.Sorted(maps.Keys(t.Unread))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// Ignore marks the key prefix+name as read, for each name.
func (t *Translator) Ignore(prefix string, names ...string) {
	for _, name := range names {
		delete(t.Unread, prefix+name)
	}
}

// IgnoreAll marks every key that starts with a prefix as read.
func (t *Translator) IgnoreAll(prefix string) { t.Ignore("", t.UnreadKeys(prefix)...) }

// Set gives one of Millrace's keys a value, unless the value is empty. origin is the user's key that it came from.
func (t *Translator) Set(key, value, origin string) {
	if value != "" {
		t.Config[key] = value
		t.Origin[key] = origin
	}
}

// Move gives one of Millrace's keys the value of one of the user's, unchanged.
func (t *Translator) Move(from, to string) { t.Set(to, t.Take(from), from) }

// Refuse adds a problem with one of the user's keys.
func (t *Translator) Refuse(key, format string, args ...any) {
	t.Problems = append(t.Problems, Problem{Key: key, Message: fmt.Sprintf(format, args...)})
}

// RefuseUnread refuses the unread keys that start with a prefix, since it is not known what they would have done.
func (t *Translator) RefuseUnread(prefix string) {
	for _, key := range t.UnreadKeys(prefix) {
		if t.Take(key) != "" {
			t.Refuse(key, "is not supported, and could change the rows; correct or remove it")
		}
	}
}

// providerReference is a reference to one of Kafka's config providers, such as ${vault:path:key}.
var providerReference = regexp.MustCompile(`\$\{([\w.-]+):[^}]*\}`)

// WithoutReferences returns a value with every reference to a config provider removed.
func WithoutReferences(value string) string { return providerReference.ReplaceAllString(value, "") }

// RefuseUnknownProviders refuses each unread key that refers to a config provider which Millrace does not have.
func (t *Translator) RefuseUnknownProviders() {
	for _, key := range t.UnreadKeys("") {
		for _, match := range providerReference.FindAllStringSubmatch(t.Unread[key], -1) {
			if provider := match[1]; provider != "env" && provider != "file" {
				t.Refuse(key, "the config provider %q is not supported; "+
					"write ${env:MILLRACE_SECRET_NAME} or ${file:PATH:KEY}", provider)
			}
		}
	}
}
