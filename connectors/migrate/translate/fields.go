package translate

import (
	"regexp"
	"strings"
)

// PathStep returns the step of a path, as in a column.NAME.from key, that leads into the field of a name.
func PathStep(name string) string {
	if strings.Contains(name, "']") {
		return `["` + name + `"]`
	}
	return "['" + name + "']"
}

var plainName = regexp.MustCompile(`^[\pL\pN]+$`)

// ExactField spells a top-level field for a reshape.N key, where a bare a.b or a_b could also mean a nested field.
func ExactField(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return "$" + PathStep(name)
}
