package sqltext

import (
	"slices"
	"strings"
	"testing"
)

func TestFirstToken(t *testing.T) {
	for _, c := range []struct {
		written, rest string
		kind          Kind
		text          string
	}{
		{"a_1$b$", " $b$", Word, "a_1$b$"},
		{"2024_events", ".a", Word, "2024_events"},
		{"größe", ",", Word, "größe"},
		{"$a$", " is never closed", Word, "$a$"},
		{"1.", " TTL", Number, "1."},
		{"1.5e-7", ")", Number, "1.5e-7"},
		{"1", "$$ $$", Number, "1"},
		{`'a\'b''c\\'`, "d'", String, `a'b'c\`},
		{`'\x41\n\0\d\x4'`, "", String, "A\n\x00\\d\\x4"},
		{`‘a'\’`, "’", String, `a'\`},
		{"x'a41'", "", String, "\nA"},
		{"$a$ $$ ' $a$", "$a$", String, " $$ ' "},
		{"`a``b`", ".c", QuotedName, "a`b"},
		{`"a b"`, "", QuotedName, "a b"},
		{"“a”", "", QuotedName, "a"},
		{" \t\n\u00A0\uFEFF", "a", Space, " \t\n\u00A0\uFEFF"},
		{"-- it's", "\na", Comment, "-- it's"},
		{"// a", "", Comment, "// a"},
		{"#!a", "", Comment, "#!a"},
		{"/* a /* b */ c */", "*/", Comment, "/* a /* b */ c */"},
		{"#", "a", Sign, "#"},
		{"-", " -1", Sign, "-"},
		{"\u2212", "1", Sign, "-"},
	} {
		const before = "a,"
		want := Token{Kind: c.kind, Text: c.text, Start: len(before), End: len(before + c.written)}
		if got := TokenAt(before+c.written+c.rest, len(before)); got != want {
			t.Errorf("%q gives %+v, want %+v", c.written+c.rest, got, want)
		}
	}
}

func TestAnUnclosedTokenRunsToTheEnd(t *testing.T) {
	for _, sql := range []string{"'a", `'a\'`, `'a\`, "'a''", "`a", "‘a'", "“a", "/*/", "/* /* */ a"} {
		if got := TokenAt(sql, 0); !got.Unclosed || got.End != len(sql) {
			t.Errorf("%q gives %+v", sql, got)
		}
	}
}

func TestMaskLeavesOnlyCode(t *testing.T) {
	for sql, want := range map[string]string{
		"a ';' b":            "a ''' b",
		"a `;` b":            `a """ b`,
		"a/* ' */b -- ;\nc":  "a       b      c",
		"$$;$$ {n:UInt8}":    "''''' {n:UInt8}",
		"‘'’ SETTINGS a = 1": "''''''' SETTINGS a = 1",
		"SETTINGS\u00A0a":    "SETTINGS  a",
	} {
		if got := Mask(sql); got != want {
			t.Errorf("%q gives %q, want %q", sql, got, want)
		}
	}
}

func FuzzTokensCoverEveryByte(f *testing.F) {
	f.Add("SELECT $a$ ' $a$, x'27', ‘b’ /* c */ FROM `d`.2024_t -- \xff")
	f.Fuzz(func(t *testing.T, sql string) {
		end := 0
		for token := range Tokens(sql) {
			if token.Start != end || token.End <= token.Start {
				t.Fatalf("%+v follows the offset %d", token, end)
			}
			end = token.End
		}
		if end != len(sql) || len(Mask(sql)) != len(sql) || !strings.Contains(sql, Parse(sql).String()) {
			t.Errorf("the tokens end at %d, the mask is %q and the outline %q", end, Mask(sql), Parse(sql))
		}
	})
}

func FuzzQuotedTextIsOneToken(f *testing.F) {
	f.Add("a'b`c\\n\n\x00\\x41''")
	f.Fuzz(func(t *testing.T, text string) {
		for kind, sql := range map[Kind]string{String: Literal(text), QuotedName: Identifier(text)} {
			want := []Token{{Kind: kind, Text: text, End: len(sql)}}
			if got := slices.Collect(Tokens(sql)); !slices.Equal(got, want) {
				t.Errorf("%s gives %+v", sql, got)
			}
		}
	})
}
