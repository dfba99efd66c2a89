package csv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ParseColumns reads a list of names for Format.Columns.
func ParseColumns(list string) ([]string, error) {
	var names []string
	for name := range strings.SplitSeq(list, ",") {
		name = strings.Trim(name, " \t\r\n\"`")
		if name != "" && slices.Contains(names, name) {
			return nil, fmt.Errorf("%q is there twice; leave the name of one cell empty to drop it", name)
		}
		names = append(names, name)
		if len(names) > maxNames {
			return nil, fmt.Errorf("has more than %d names", maxNames)
		}
	}
	if slices.Max(names) == "" {
		return nil, errors.New("names no column")
	}
	return names, nil
}
