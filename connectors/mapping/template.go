package mapping

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/mapping/infer"
	"millrace/connectors/timelayout"
	"millrace/connectors/transform"
)

// wildcard stands, in a name, for whatever a message may put there. No topic or table has it in its name.
const wildcard = "\x00"

// template is the parsed form of a name such as events_{field.kind}: a table's name, or a topic's new one. It has
// no place for a database, so no message can choose one.
type template []templatePart

// templatePart is literal text, or one placeholder.
type templatePart struct {
	// text is the literal text, or the placeholder with its braces.
	text string
	// source is nil for literal text.
	source *transform.Source
	// layout writes the record's timestamp, for {timestamp:LAYOUT}.
	layout *timelayout.Layout
	// original is set for {value.PATH}, which reads the row as it was before any reshape.N.
	original bool
	// orTopic is set by |topic. The topic then replaces a value that is absent, null or blank.
	orTopic bool
}

func parseTemplate(text string) (template, error) {
	var t template
	for rest := text; rest != ""; {
		literal, afterOpen, opened := strings.Cut(rest, "{")
		inner, afterClose, closed := strings.Cut(afterOpen, "}")
		if opened != closed || strings.Contains(literal, "}") {
			return nil, fmt.Errorf("the braces of %q do not match", text)
		}
		if literal != "" {
			t = append(t, templatePart{text: literal})
		}
		if !opened {
			break
		}
		placeholder, err := parsePlaceholder(inner)
		if err != nil {
			return nil, err
		}
		t = append(t, placeholder)
		rest = afterClose
	}
	return t, nil
}

// recordPartsInNames are the parts of a record, apart from its row and its timestamp, that a name may use.
var recordPartsInNames = []transform.Part{
	transform.TopicName, transform.OneHeader, transform.WholeKey, transform.KeyPath,
}

// parsePlaceholder reads the text between two braces.
func parsePlaceholder(inner string) (p templatePart, err error) {
	p.text = "{" + inner + "}"
	if pattern, ok := strings.CutPrefix(inner, "timestamp:"); ok {
		p.source = &transform.Source{Part: transform.TimeInMillis}
		p.layout, err = timelayout.Compile(pattern)
		return p, err
	}
	inner, p.orTopic = strings.CutSuffix(inner, "|topic")
	p.original = strings.HasPrefix(inner, "value")
	path, isField := strings.CutPrefix(inner, "field")
	if isField {
		inner = "$" + path
	}
	src, err := transform.ParseSourceOrDecodedKey(inner)
	isRowPath := (isField || p.original) && src.Part == transform.RowPath && len(src.Path) > 0
	if err != nil || (!isRowPath && !slices.Contains(recordPartsInNames, src.Part)) {
		return p, fmt.Errorf("%s is not {topic}, {header.NAME}, {field.PATH}, {value.PATH}, {key}, {key.PATH} "+
			"or {timestamp:LAYOUT}", p.text)
	}
	p.source = &src
	return p, nil
}

// dependsOnMessage reports whether the name depends on more than the topic.
func (t template) dependsOnMessage() bool {
	return slices.ContainsFunc(t, func(p templatePart) bool {
		return p.source != nil && p.source.Part != transform.TopicName
	})
}

func (t template) reads(part transform.Part) bool {
	return slices.ContainsFunc(t, func(p templatePart) bool { return p.source != nil && p.source.Part == part })
}

// needsDecoder reports whether the name uses a field of the value or of the key.
func (t template) needsDecoder() bool {
	return t.reads(transform.RowPath) || t.reads(transform.KeyPath)
}

// appendName writes the name for the current row of a scope. With a nil scope it cannot fail, and writes a
// wildcard for each part that a message gives.
func (t template) appendName(dst []byte, topic string, in *transform.Scope) (_ []byte, err error) {
	for i := 0; i < len(t) && err == nil; i++ {
		switch p := &t[i]; {
		case p.source == nil:
			dst = append(dst, p.text...)
		case p.source.Part == transform.TopicName:
			dst = append(dst, topic...)
		case in == nil:
			dst = append(dst, wildcard...)
		default:
			dst, err = p.appendValue(dst, topic, in)
		}
	}
	return dst, err
}

func (p *templatePart) appendValue(dst []byte, topic string, in *transform.Scope) ([]byte, error) {
	v, err := in.Find(p.source)
	if p.original {
		v = p.source.Path.Follow(in.OriginalRow())
	}
	switch isAbsent := v == nil || v.Kind == format.Null; {
	case err != nil:
		return dst, err
	case p.orTopic && (isAbsent || (v.Kind == format.Text && strings.TrimSpace(v.S) == "")):
		return append(dst, topic...), nil
	case isAbsent:
		return dst, fault.Badf("it has no %s to name its table; send one, or drop such records with a filter", p.text)
	case p.layout != nil:
		return p.layout.AppendUTC(dst, time.UnixMilli(in.Record.Millis)), nil
	case v.IsContainer() || len(v.S) > infer.MaxNameBytes:
		return dst, fault.Badf("%s is %s, which cannot be part of a table's name", p.text, v)
	}
	return v.AppendText(dst), nil
}
