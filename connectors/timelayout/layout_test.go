package timelayout

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// show gives a reading in UTC with a Z if it is zoned, and "no" if there is none.
func show(r Reading, ok bool) string {
	switch text := r.Time().Format("2006-01-02 15:04:05.999999999"); {
	case !ok:
		return "no"
	case r.Form == Zoned:
		return text + "Z"
	case r.Form == DateOnly:
		return text[:len(time.DateOnly)]
	default:
		return text
	}
}

func TestRead(t *testing.T) {
	for _, c := range [][3]string{
		{"%Y-%m-%dT%H:%M:%S+01:00", "2024-03-15T10:20:30+01:00", "2024-03-15 10:20:30"},
		{"yyyy-MM-dd'T'HH:mm:ss+01:00", "2024-03-15T10:20:30+01:00", "2024-03-15 10:20:30"},
		{"2006-01-02T15:04:05+01:00", "2024-03-15T10:20:30+01:00", "2024-03-15 10:20:30"},
		{"%Y-%m-%dT%H:%M:%S+01:00", "2024-03-15T10:20:30+02:00", "no"},
		{"v1 Jan Mon PM 15 %d.%m.%Y", "v1 Jan Mon PM 15 3.4.2024", "2024-04-03"},
		{"%Y-%m-%d 2006", "2024-03-15 2006", "2024-03-15"},
		{"%Y-%m-%d 00:00:00.000", "2024-03-15 00:00:00.000", "2024-03-15"},
		{"2006-01-02 v1", "2024-03-15 v1", "no"},
		{"%F %T.%f%z", "2024-03-15 10:20:30.5+01:00", "2024-03-15 09:20:30.5Z"},
		{"%F %T.%f%:z", "2024-03-15 10:20:30Z", "2024-03-15 10:20:30Z"},
		{"%FT%T%.3f", "2024-03-15T10:20:30.123", "2024-03-15 10:20:30.123"},
		{"%F %T", "2024-03-15 10:20:30,25", "2024-03-15 10:20:30.25"},
		{"%F %T %Z", "2024-03-15 10:20:30 GMT", "2024-03-15 10:20:30Z"},
		{"%F %T %Z", "2024-03-15 10:20:30 CET", "no"},
		{"%F %T %z %Z", "2024-03-15 10:20:30 +0100 CET", "2024-03-15 09:20:30Z"},
		{"%Y%m%d%H%M%S", "20240315102030", "2024-03-15 10:20:30"},
		{"%Y%m%d", "2024315", "no"},
		{"%d%m%Y", "1112024", "no"},
		{"%Y%j", "2024060", "2024-02-29"},
		{"%Y%j", "2023366", "no"},
		{"%d/%m/%y %I:%M %p", "31/12/68 12:05 am", "2068-12-31 00:05:00"},
		{"%d/%m/%y %I:%M %p", "31/12/69 12:05 PM", "1969-12-31 12:05:00"},
		{"%d/%m/%y %I:%M %p", "31/12/69 13:05 PM", "no"},
		{"%d/%m/%Y", "31/04/2024", "no"},
		{"%d/%m/%Y", "3/4/24", "no"},
		{"%d/%m/%y", "3/4/2024", "no"},
		{"%Y-%m-%d %H:%i:%s", "2024-03-15 10:20:30", "2024-03-15 10:20:30"},
		{"%Y年%m月%d日", "2024年3月15日", "2024-03-15"},
		{"%b %e %Y 100%%", "MAY  6 2024 100%", "2024-05-06"},
		{"yyyyMMddHHmmssSSS", "20240315102030045", "2024-03-15 10:20:30.045"},
		{"EEE, d MMM yyyy hh 'o''clock' a XXX", "Fri, 15 Mar 2024 10 o'clock PM -05:30", "2024-03-16 03:30:00Z"},
		{"java:d/M/y", "3/4/2024", "2024-04-03"},
		{"15:04", "10:20", "1970-01-01 10:20:00"},
	} {
		layout, err := Compile(c[0])
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
		} else if got := show(layout.Read(c[1])); got != c[2] {
			t.Errorf("%s reads %s as %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTheNotationsWriteAlike(t *testing.T) {
	at := time.Date(2024, 3, 5, 16, 7, 8, 90e6, time.UTC)
	for want, patterns := range map[string][]string{
		"2024-03-05T16:07:08.090+0000": {"%FT%T.%3f%z", "yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2006-01-02T15:04:05.000-0700"},
		"Tuesday":                      {"%A", "EEEE", "Monday"},
		"5 March 24, 4 PM UTC":         {"%-d %B %y, %-I %p %Z", "d MMMM yy, h a z", "2 January 06, 3 PM MST"},
	} {
		for _, pattern := range patterns {
			if got := string(MustCompile(pattern).AppendUTC(nil, at)); got != want {
				t.Errorf("%s writes %s, want %s", pattern, got, want)
			}
		}
	}
}

func TestPatternsThatAreRefused(t *testing.T) {
	for pattern, cause := range map[string]string{
		"YYYY-MM-DD": "yyyy the year", "yyyy-MM-DD": "dd that of the month", "yyyy-MM-ddTHH": "in quotes",
		"yyyy 'at":        "not closed",
		"yyyy-MM-dd[ HH]": "optional", "%Y-%Q": "%Q", "%Y %": "% is not", "iso": "no part of a time", "": "no part of a time",
	} {
		if _, err := Compile(pattern); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", pattern, err, cause)
		}
	}
}

func TestGoLayoutsAgreeWithPackageTime(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, pattern := range []string{
		time.Layout, time.ANSIC, time.UnixDate, time.RubyDate, time.RFC822, time.RFC822Z, time.RFC850, time.RFC1123Z,
		time.RFC3339, time.RFC3339Nano,
		time.DateTime, "20060102150405,000000", "Month_2006 __2 3:4:5pm -07", "2006.002 Z07:00:00", "2006.01.02.15.04.05",
	} {
		layout := MustCompile(pattern)
		for range 500 {
			at := time.Unix(r.Int64N(90*365*86400), r.Int64N(3)*r.Int64N(5e8)).UTC()
			text := at.Format(pattern)
			want, err := time.Parse(pattern, text)
			got, ok := layout.Read(text)
			if written := string(layout.AppendUTC(nil, at)); written != text || err == nil && (!ok || !got.Time().Equal(want)) {
				t.Fatalf("%s: %s is written as %s, and read as %s", pattern, text, written, show(got, ok))
			}
		}
	}
}

func TestReadNamedMonth(t *testing.T) {
	for text, want := range map[string]string{
		"06/May/2024:09:00:00 +0200":                                       "2024-05-06 07:00:00Z",
		"Mon May  6 09:00:00 2024":                                         "2024-05-06 09:00:00",
		"Mon May 06 09:00:00 -0100 2024":                                   "2024-05-06 10:00:00Z",
		"Mon May 6 09:00:00 UTC 2024":                                      "2024-05-06 09:00:00Z",
		"Mon, 06 May 2024 09:00:00 GMT":                                    "2024-05-06 09:00:00Z",
		"Mon May 06 2024 09:00:00 GMT+0200 (Central European Summer Time)": "2024-05-06 07:00:00Z",
		"May 6th, 2024 at 9:05\u202fPM":                                    "2024-05-06 21:05:00",
		"Sept. 6, 2024 12:00:00.25 AM":                                     "2024-09-06 00:00:00.25",
		"06MAY2024:09:00:00":                                               "2024-05-06 09:00:00",
		"2024-May-06":                                                      "2024-05-06",
		"6. May 2024":                                                      "2024-05-06",
		"Mon May 6 09:00:00 CST 2024":                                      "no",
		"06-May-24":                                                        "no",
		"May 2024":                                                         "no",
		"May 6 09:00:00":                                                   "no",
		"31 April 2024":                                                    "no",
		"6 May 2024 9 PM":                                                  "2024-05-06 21:00:00",
		"6 May 2024 or 7":                                                  "no",
		"03/04/2024":                                                       "no",
		"":                                                                 "no",
	} {
		if got := show(ReadNamedMonth(text)); got != want {
			t.Errorf("%s is read as %s, want %s", text, got, want)
		}
	}
}

func FuzzLayouts(f *testing.F) {
	f.Add("%FT%T.%f%z", "2024-03-15T10:20:30.5Z")
	f.Add("EEE d MMM yy z", "Mon May 6 09:00:00 UTC 2024")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		r, ok := ReadNamedMonth(text)
		if layout, err := Compile(pattern); err == nil && !ok {
			r, ok = layout.Read(text)
			layout.AppendUTC(nil, r.Time())
		}
		if year := r.Time().Year(); ok && (year < -1 || year > 10_000) {
			t.Errorf("%q by %q is in the year %d", text, pattern, year)
		}
	})
}
