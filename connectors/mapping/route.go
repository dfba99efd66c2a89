package mapping

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/timelayout"
)

// maxNameBytes bounds a table's or a column's name that a message gives.
const maxNameBytes = 200

// route is the template of a table's name, or of a topic's new one. It gives no database, so no
// message can choose one.
type route []segment

// segment is literal text, or the placeholder that the text spells.
type segment struct {
	text   string
	source *source
	// layout writes the record's timestamp.
	layout *timelayout.Layout
	// original is set for a path in the row as it was before any reshape.N.
	original bool
	// orTopic has the topic stand in for a value that is absent, null or blank.
	orTopic bool
}

func parseRoute(template string) (route, error) {
	var r route
	for rest := template; rest != ""; {
		literal, after, opened := strings.Cut(rest, "{")
		inner, after, closed := strings.Cut(after, "}")
		if opened != closed || strings.Contains(literal, "}") {
			return nil, fmt.Errorf("the braces of %q do not match", template)
		}
		if rest = after; literal != "" {
			r = append(r, segment{text: literal})
		}
		if !opened {
			break
		}
		s, err := parsePlaceholder(inner)
		if err != nil {
			return nil, err
		}
		r = append(r, s)
	}
	return r, nil
}

func parsePlaceholder(inner string) (s segment, err error) {
	s.text = "{" + inner + "}"
	if pattern, ok := strings.CutPrefix(inner, "timestamp:"); ok {
		s.source = &source{part: timeInMillis}
		s.layout, err = timelayout.Compile(pattern)
		return s, err
	}
	inner, s.orTopic = strings.CutSuffix(inner, "|topic")
	s.original = strings.HasPrefix(inner, "value")
	path, isField := strings.CutPrefix(inner, "field")
	if isField {
		inner = "$" + path
	}
	src := source{part: keyPath}
	if inner != DecodedKey {
		src, err = parseSource(inner)
	}
	isPath := (isField || s.original) && src.part == rowPath && len(src.path) > 0
	if err != nil || !isPath && !slices.Contains([]part{topicName, oneHeader, wholeKey, keyPath}, src.part) {
		return s, fmt.Errorf("%s is not {topic}, {header.NAME}, {field.PATH}, {value.PATH}, {key}, {key.PATH} or {timestamp:LAYOUT}", s.text)
	}
	s.source = &src
	return s, nil
}

// byMessage reports whether the name depends on more than the topic.
func (r route) byMessage() bool {
	return slices.ContainsFunc(r, func(s segment) bool { return s.source != nil && s.source.part != topicName })
}

func (r route) reads(p part) bool {
	return slices.ContainsFunc(r, func(s segment) bool { return s.source != nil && s.source.part == p })
}

// needsFields reports whether the name has a part that only a decoder can give.
func (r route) needsFields() bool { return r.reads(rowPath) || r.reads(keyPath) }

// appendName writes the name for the row that a sheet has in scope. Without a sheet, it writes
// anyText for what a message gives.
func (r route) appendName(dst []byte, topic string, sheet *RowWriter) (_ []byte, err error) {
	for i := 0; i < len(r) && err == nil; i++ {
		switch s := &r[i]; {
		case s.source == nil:
			dst = append(dst, s.text...)
		case s.source.part == topicName:
			dst = append(dst, topic...)
		case sheet == nil:
			dst = append(dst, anyText...)
		default:
			dst, err = s.appendValue(dst, topic, sheet)
		}
	}
	return dst, err
}

func (s *segment) appendValue(dst []byte, topic string, sheet *RowWriter) ([]byte, error) {
	v, err := sheet.find(s.source)
	if s.original {
		v = follow(sheet.valueOut.Root(), s.source.path)
	}
	switch isAbsent := v == nil || v.Kind == format.Null; {
	case err != nil:
		return dst, err
	case s.orTopic && (isAbsent || v.Kind == format.Text && strings.TrimSpace(v.S) == ""):
		return append(dst, topic...), nil
	case isAbsent:
		return dst, fault.Badf("it has no %s to name its table; send one, or drop such records with a filter", s.text)
	case s.layout != nil:
		return s.layout.AppendUTC(dst, time.UnixMilli(sheet.rec.Millis)), nil
	case v.Kind >= format.Array || len(v.S) > maxNameBytes:
		return dst, fault.Badf("%s is %s, which cannot be part of a table's name", s.text, v)
	}
	return v.AppendText(dst), nil
}

// plausibleName reports whether text from a message may name a table or a column.
func plausibleName(name []byte) bool {
	return len(name) > 0 && len(name) <= maxNameBytes && utf8.Valid(name) && !bytes.ContainsFunc(name, unicode.IsControl)
}
