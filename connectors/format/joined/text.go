package joined

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

func frameObjects(f *Framer, message string) error { return f.objects.Rows(message, &f.scanned) }

func (f *Framer) addObject(row *format.Value) error {
	if row.Kind != format.Object {
		return fault.Badf("%s is not an object", row)
	}
	f.bytes = append(append(f.bytes, row.S...), '\n')
	return nil
}

func frameArrays(f *Framer, message string) error {
	for i := 0; i < len(message); f.scanned.Reset() {
		var err error
		if i, err = json.Scan("", message, i, &f.scanned); err != nil {
			return err
		}
		row := f.scanned.Root()
		if row.Kind != format.Array {
			return fault.Badf("%s is not an array", row)
		}
		f.bytes = append(append(f.bytes, row.S...), '\n')
	}
	return nil
}

func frameLines(f *Framer, message string) error {
	f.addLines(message, "\n")
	return nil
}

func (f *Framer) addLines(message, end string) {
	f.bytes = append(append(f.bytes, strings.Trim(message, "\r\n")...), end...)
}

// cutOffTime matches a time that stops just before a separator.
var cutOffTime = regexp.MustCompile(`^\d{4}(\D\d\d?|\D\d\d\D\d\d(\D\d\d){1,2})?$`)

// frameTabs checks the last field, because the server takes any character for a time's separator,
// and so reads "2024-01" and a next message "15" as one date.
func frameTabs(f *Framer, message string) error {
	line := strings.Trim(message, "\r\n")
	line = line[strings.LastIndexByte(line, '\n')+1:]
	field := line[strings.LastIndexByte(line, '\t')+1:]
	index := strings.Count(line, "\t")
	if f.named {
		var name string
		name, field, _ = strings.Cut(field, "=")
		index = slices.IndexFunc(f.table.Columns, func(d column.Def) bool { return d.Name == name })
	}
	if index >= 0 && index < len(f.table.Columns) && f.schema.UsesLayout(index) && cutOffTime.MatchString(field) {
		return fault.Badf("it ends in %q, which is only the start of a time", field)
	}
	return frameLines(f, message)
}

// frameCSV takes quotes only around whole fields, where every reader agrees on their meaning.
func frameCSV(f *Framer, message string) error {
	for i := 0; ; {
		open := strings.IndexByte(message[i:], '"')
		if open < 0 {
			// The server could take a single character for the separator in a date, but not two.
			f.addLines(message, "\r\n")
			return nil
		}
		doubled := open == 0 && i > 0
		open += i
		before := strings.TrimRight(message[:open], " \t")
		startsField := before == "" || strings.ContainsAny(before[len(before)-1:], ",\n")
		if !doubled && !startsField {
			return fault.Badf("byte %d is a quote inside a field; quote the whole field, and double the quotes in it", open+1)
		}
		length := strings.IndexByte(message[open+1:], '"')
		if length < 0 {
			return fault.Badf("the quote at byte %d is never closed", open+1)
		}
		i = open + length + 2
	}
}

// frameEscaped refuses the escapes that would swallow the line break after the message.
func frameEscaped(f *Framer, message string) error {
	for rest := strings.TrimRight(message, "\r\n"); ; rest = rest[1:] {
		var escaped bool
		if _, rest, escaped = strings.Cut(rest, `\`); !escaped {
			return frameTabs(f, message)
		}
		if rest == "" {
			return fault.Badf(`it ends in a backslash; write \\ for one`)
		}
		if rest[0] == 'x' {
			if _, err := strconv.ParseUint(rest[1:min(3, len(rest))], 16, 8); err != nil || len(rest) < 3 {
				return fault.Badf(`\x is not followed by two hexadecimal digits; write \\ for a backslash`)
			}
		}
	}
}
