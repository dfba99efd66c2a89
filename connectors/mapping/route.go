package mapping

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// maxNameBytes bounds a table's or a column's name that a message gives.
const maxNameBytes = 200

// route is the template of a table's name. It gives no database, so no message can choose one.
type route []segment

// segment is literal text, or the placeholder that the text spells.
type segment struct {
	text   string
	source *source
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
		text := inner
		path, isField := strings.CutPrefix(inner, "field")
		if isField {
			text = "$" + path
		}
		src, err := parseSource(text)
		if err != nil || src.part != topicName && src.part != oneHeader && (!isField || src.part != rowPath || len(src.path) == 0) {
			return nil, fmt.Errorf("{%s} is not {topic}, {header.NAME} or {field.PATH}", inner)
		}
		r = append(r, segment{"{" + inner + "}", &src})
	}
	return r, nil
}

// byMessage reports whether the name depends on more than the topic.
func (r route) byMessage() bool {
	return slices.ContainsFunc(r, func(s segment) bool { return s.source != nil && s.source.part != topicName })
}

func (r route) appendName(dst []byte, topic string, in *scope) ([]byte, error) {
	for _, s := range r {
		if s.source == nil {
			dst = append(dst, s.text...)
			continue
		}
		if s.source.part == topicName {
			dst = append(dst, topic...)
			continue
		}
		v, err := in.find(s.source)
		if err != nil {
			return dst, err
		}
		if v == nil || v.Kind == format.Null {
			return dst, fault.Badf("it has no %s to name its table; send one, or drop such records with a filter", s.text)
		}
		if v.Kind >= format.Array || len(v.S) > maxNameBytes {
			return dst, fault.Badf("%s is %s, which cannot be part of a table's name", s.text, v)
		}
		dst = v.AppendText(dst)
	}
	return dst, nil
}

// plausibleName reports whether text from a message may name a table or a column.
func plausibleName(name []byte) bool {
	return len(name) > 0 && len(name) <= maxNameBytes && utf8.Valid(name) && !bytes.ContainsFunc(name, unicode.IsControl)
}
