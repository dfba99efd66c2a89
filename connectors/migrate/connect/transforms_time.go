package connect

import (
	"cmp"
	"errors"
	"regexp"

	"millrace/connectors/format/formats"
	"millrace/connectors/migrate/translate"
	"millrace/connectors/timelayout"
)

// epochUnits holds Millrace's name for each unix.precision.
var epochUnits = map[string]string{
	"seconds": "epoch-s", "milliseconds": "epoch-ms", "microseconds": "epoch-us", "nanoseconds": "epoch-ns",
}

// convertTime translates TimestampConverter.
func (c *chain) convertTime() {
	field := translate.ExactField(c.required("field"))
	target := c.required("target.type")
	precision := cmp.Or(c.Read(c.prefix+"unix.precision"), "milliseconds")
	unit := epochUnits[precision]
	layout := c.timeLayout(c.prefix+"format", c.Read(c.prefix+"format"), false)
	forms := map[string]string{"Timestamp": "instant", "Date": "date", "Time": "clock", "unix": unit, "string": layout}
	form, known := forms[target]
	switch {
	case unit == "":
		c.Refuse(c.prefix+"unix.precision", "%q is not seconds, milliseconds, microseconds or nanoseconds", precision)
	case !known:
		c.Refuse(c.prefix+"target.type", "%q is not string, unix, Date, Time or Timestamp", target)
	case form == "":
		c.Refuse(c.prefix+"format", "is required for the target type string")
	default:
		c.addEdit("", "read-time", field, unit, layout)
		c.addEdit("", "write-time", field, form)
	}
}

// dateTimeFormats translates the sink's key of that name, which the sink applies only to messages with a schema.
func (c *chain) dateTimeFormats(valueFormat string) {
	const key = "dateTimeFormats"
	hasSchema := valueFormat == formats.ConnectJSON || valueFormat == formats.Avro || valueFormat == formats.Protobuf
	for _, pair := range c.Pairs(key, ";", "=") {
		if hasSchema {
			words := []string{"read-time", pair.Name, "epoch-ms", c.timeLayout(key, pair.Value, true)}
			c.edits = append(c.edits, edit{origin: key, words: words})
		}
	}
}

var (
	quotedText = regexp.MustCompile(`'[^']*'`)
	quotedOrT  = regexp.MustCompile(`'[^']*'|T`)
	// modernLetters are the letters of DateTimeFormatter that mean something else, or nothing, to SimpleDateFormat.
	// There S counts milliseconds, which is the same as a fraction only if it is written SSS.
	modernLetters = regexp.MustCompile(`S+|u+|x+|V+`)
)

// timeLayout checks a Java date pattern, and returns it as a layout for a reshape.N key. The pattern is for Java's
// DateTimeFormatter if modern is set, and otherwise for SimpleDateFormat.
func (t *sinkTranslator) timeLayout(key, pattern string, modern bool) string {
	if pattern == "" {
		return ""
	}
	// Java wants quotes around a T, but stored configs may lack them.
	pattern = quotedOrT.ReplaceAllStringFunc(pattern, func(text string) string {
		if text == "T" {
			return "'T'"
		}
		return text
	})
	// A pattern that is refused is replaced by a valid one, so that the problem is not reported a second time.
	const placeholder = timelayout.JavaPrefix + "yyyy"
	for _, letters := range modernLetters.FindAllString(quotedText.ReplaceAllString(pattern, " "), -1) {
		if !modern && letters != "SSS" {
			t.Refuse(key, "%q in the pattern %q is not supported: "+
				"to SimpleDateFormat only SSS is a fraction, and only y a year; "+
				"correct it, or see column.NAME.format in docs/values.md", letters, pattern)
			return placeholder
		}
	}
	if _, err := timelayout.Compile(timelayout.JavaPrefix + pattern); err != nil {
		t.Refuse(key, "in the pattern %q, %v; correct it, or see column.NAME.format in docs/values.md",
			pattern, errors.Unwrap(err))
		return placeholder
	}
	return timelayout.JavaPrefix + pattern
}
