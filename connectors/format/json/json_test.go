package json_test

import (
	reference "encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
)

func plain(v *format.Value) any {
	switch v.Kind {
	case format.Null:
		return nil
	case format.Bool:
		return v.N == 1
	case format.Text:
		return v.S
	case format.Array:
		elements := []any{}
		for element := range v.Children {
			elements = append(elements, plain(element))
		}
		return elements
	case format.Object:
		fields := map[string]any{}
		for field := range v.Children {
			fields[field.Name] = plain(field)
		}
		return fields
	default:
		if v.Kind == format.Int && v.S != fmt.Sprint(v.N) {
			return "misread"
		}
		return reference.Number(v.S)
	}
}

func decode(t *testing.T, text string) (v any) {
	d := reference.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return v
}

func FuzzSameAsEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, -0.5e+3, true, false, null], "b\n": {"": "\ud83d\ude00 \ud83d \u00e9\/"}}`, "[\n\t\"a \\\" b\" ,\r\n{ } ]",
		`{"props":"{\"a\":\"b\",\"c\":\"\\\"d\\\\\",\"long enough to fill words\":[\"\",\"\"]}","n":1}`,
		`[1,12,1234567,12345678,123456789,10:]`, `[1,12,1234567,12345678,123456789,10]`, `01`, `-`, `1.`, `1.e1`, `1e`,
		`.5`, `+1`, `[1,]`, `{"a":1,}`, `{"a" 1}`, `[1}`, `"\x"`, `"\u12"`, `"\u+123"`, "\"a\tb\"", `"open`, `tru`, `1 2`,
		``,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var b format.Builder
		err := json.Parse("", text, &b)
		mayBeTooDeep := strings.Count(text, "[")+strings.Count(text, "{") > format.MaxDepth
		if strings.Contains(text, "NaN") || strings.Contains(text, "Infinity") || mayBeTooDeep {
			return
		}
		if valid := reference.Valid([]byte(text)); valid != (err == nil) {
			t.Fatalf("%q: valid is %v, but we say %v", text, valid, err)
		}
		if err != nil || !utf8.ValidString(text) { // which we keep and encoding/json replaces
			return
		}
		want := decode(t, text)
		if got := plain(b.Root()); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %#v, want %#v", text, got, want)
		}
		if again := string(b.Root().AppendJSON(nil)); !reflect.DeepEqual(decode(t, again), want) {
			t.Fatalf("%q is written as %q", text, again)
		}
	})
}

// A decoder that has learned one row's template must read any other as a fresh one does.
func FuzzRowTemplate(f *testing.F) {
	const row = `{"id":1, "a rather long name" : [2],"s\n":"x"}`
	seeds := []string{
		row, row + row, `{"id":1}`, `{"id": 1, "b":2}`, `{}`, `{"id":1,}`, row[:len(row)-1] + `,"z":0}`, row[:30],
	}
	for _, seed := range seeds {
		f.Add(row, seed)
		f.Add(seed, row)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		names := map[*format.Shape]string{}
		read := func(d *json.Decoder, text string) (rows []any, failed bool) {
			var out format.Builder
			out.Row = func(row *format.Value) error {
				list := ""
				for field := range row.Children {
					list += fmt.Sprintf("%q", field.Name)
				}
				if before, ok := names[out.Shape]; ok && out.Shape != nil && before != list {
					t.Errorf("one shape has the names %s and %s", before, list)
				}
				names[out.Shape], rows = list, append(rows, fmt.Sprintf("%s %#v", row.S, plain(row)))
				return nil
			}
			failed = d.Rows(text, &out) != nil
			return rows, failed
		}
		var taught json.Decoder
		for range 3 {
			read(&taught, first)
		}
		got, failed := read(&taught, second)
		if want, fails := read(new(json.Decoder), second); failed != fails || !reflect.DeepEqual(got, want) {
			t.Errorf("after %q, %q gives %v, %v; want %v, %v", first, second, got, failed, want, fails)
		}
	})
}

// Strings are read in words and windows, so each special character is tried at each place in them.
func TestSpecialCharactersAtEveryPlace(t *testing.T) {
	fragments := []string{`\"`, `\\`, `\n`, `\u0041`, `"`, `\`, "\n", "é", "!", "#", "]"}
	for padding := range 2*64 + 2 {
		for _, gap := range []int{0, 1, 2, 5, 21} {
			for _, first := range fragments {
				for _, second := range fragments {
					text := `["` + strings.Repeat("a", padding) + first + strings.Repeat(`\"b`, gap) + second + `",1234567890123456]`
					var b format.Builder
					if err := json.Parse("", text, &b); reference.Valid([]byte(text)) != (err == nil) ||
						err == nil && !reflect.DeepEqual(plain(b.Root()), decode(t, text)) {
						t.Fatalf("%q: %v", text, err)
					}
				}
			}
		}
	}
}

// withJX builds the same tree with the library that the scanner has to beat.
func withJX(d *jx.Decoder, name string, b *format.Builder) error {
	var v format.Value
	switch kind := d.Next(); kind {
	case jx.Object:
		mark, _ := b.Open(name, format.Object)
		defer b.Close(mark)
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error { return withJX(d, format.View(key), b) })
	case jx.String:
		text, err := d.StrBytes()
		if err != nil {
			return err
		}
		v = format.OfText(text)
	case jx.Number:
		text, err := d.Num()
		if err != nil {
			return err
		}
		format.ScanNumber(format.View(text), &v)
	default:
		return fmt.Errorf("the samples have no %s", kind)
	}
	return b.Add(name, v)
}

func BenchmarkScan(b *testing.B) {
	for name, text := range map[string]string{
		"narrow": `{"user_id":123456,"event":"click","time":"2024-01-15 10:30:00"}`,
		"telemetry": `{"id":"61f0c404-5cb3-11e7-907b-a6006ad3dba0","tenant":"tenant-17","name":"page_view","payload":` +
			`"{\"path\":\"/products/12345\",\"referrer\":\"search\",\"browser\":\"firefox\",\"country\":\"DE\",\"n\":17}",` +
			`"value":123.456,"time":"2024-01-15 10:30:00.123"}`,
	} {
		out := format.Builder{Row: func(*format.Value) error { return nil }}
		b.Run(name+"/ours", func(b *testing.B) {
			var d json.Decoder
			for b.Loop() {
				if err := d.Rows(text, &out); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/jx", func(b *testing.B) {
			d, bytes := new(jx.Decoder), []byte(text)
			for b.Loop() {
				d.ResetBytes(bytes)
				if err := withJX(d, "", &out); err != nil {
					b.Fatal(err)
				}
				out.Reset()
			}
		})
	}
}
