// Package timelayout reads and writes times by a pattern in the notation of strftime, Go or Java.
package timelayout

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// JavaPrefix marks a pattern as Java's, for one that could pass for another notation.
const JavaPrefix = "java:"

// field is a part of a time.
type field uint8

const (
	literal field = iota
	year
	shortYear
	month
	day
	dayOfYear
	hour
	hourOfHalfDay
	minute
	second
	monthName
	weekdayName
	halfDay
	fraction
	offset
	zoneName
)

// element is one field of a layout, or literal text.
type element struct {
	field field
	// width is how many digits a number has, or how many letters a name has. 0 stands for the whole name.
	width int
	// pad fills a number up to its width, unless it is 0. A fraction without it is written without trailing zeros.
	pad byte
	// text is the literal text, the separator before a fraction, or how UTC or AM is written.
	text string
}

func zeroPadded(f field, width int) element { return element{field: f, width: width, pad: '0'} }
func unpadded(f field) element              { return element{field: f, width: 2} }
func spelled(f field, text string) element  { return element{field: f, text: text} }

func (e element) isNumber() bool {
	return (e.field >= year && e.field <= second) || (e.field == fraction && e.text == "")
}

// Layout is a compiled pattern. It is safe for concurrent use.
type Layout struct {
	pattern  string
	elements []element
}

// javaLetters recognizes a Java pattern by a doubled letter with which no ordinary word begins.
var javaLetters = regexp.MustCompile(`(^|[^A-Za-z])(yy|YY|uu|MM|dd|DD|HH|hh|mm|ss|EE)`)

// Compile compiles a pattern, and works out from the pattern itself which notation it is in.
func Compile(pattern string) (*Layout, error) {
	l := &Layout{pattern: pattern}
	var err error
	switch java, marked := strings.CutPrefix(pattern, JavaPrefix); {
	case marked:
		err = l.addJava(java)
	case strings.Contains(pattern, "%"):
		err = l.addStrftime(pattern)
	case javaLetters.MatchString(pattern) && !strings.Contains(pattern, "2006"):
		err = l.addJava(pattern)
	default:
		l.addGo(pattern)
	}
	if err == nil && !slices.ContainsFunc(l.elements, func(e element) bool { return e.field != literal }) {
		err = errors.New("it names no part of a time")
	}
	if err != nil {
		return nil, fmt.Errorf("%q is no layout: %w; "+
			"write one like %%d/%%m/%%Y %%H:%%M, dd/MM/yyyy HH:mm or 02/01/2006 15:04", pattern, err)
	}
	return l, nil
}

// MustCompile is Compile for a constant.
func MustCompile(pattern string) *Layout {
	l, err := Compile(pattern)
	if err != nil {
		panic(err)
	}
	return l
}

func (l *Layout) String() string { return l.pattern }

// HasDate reports whether the layout names a year and a day of it.
func (l *Layout) HasDate() bool {
	hasMonthAndDay := l.has(month, monthName) && l.has(day)
	return l.has(year, shortYear) && (l.has(dayOfYear) || hasMonthAndDay)
}

// CheckForReading finds the mistakes in letter case, such as HH:MM for HH:mm, that would misread some times.
func (l *Layout) CheckForReading() error {
	hourAt := slices.IndexFunc(l.elements, func(e element) bool { return e.field == hour || e.field == hourOfHalfDay })
	afterHour := l.elements[hourAt+1:]
	switch {
	case hourAt < 0:
	case len(afterHour) >= 2 && afterHour[0].text == ":" && afterHour[1].field == month:
		return fmt.Errorf("%q has the month where the minutes belong; write mm, %%M or 04 for them", l)
	case l.has(fraction) && !l.has(second):
		return fmt.Errorf("%q has a fraction of a second but no seconds; write ss, %%S or 05 for them", l)
	}
	return nil
}

// HasFraction reports whether the layout names a fraction of a second.
func (l *Layout) HasFraction() bool { return l.has(fraction) }

var goPartInText = regexp.MustCompile(`\d|Jan|Mon|MST|PM|pm`)

// HasGoPartInText reports whether package time would take some of the literal text for a part of the time.
func (l *Layout) HasGoPartInText() bool {
	return slices.ContainsFunc(l.elements, func(e element) bool {
		return e.field == literal && goPartInText.MatchString(e.text)
	})
}

func (l *Layout) has(fields ...field) bool {
	return slices.ContainsFunc(l.elements, func(e element) bool { return slices.Contains(fields, e.field) })
}

func (l *Layout) addText(text string) {
	if last := len(l.elements) - 1; last >= 0 && l.elements[last].field == literal {
		l.elements[last].text += text
	} else if text != "" {
		l.elements = append(l.elements, spelled(literal, text))
	}
}

// add appends an element. The point or comma before a fraction becomes part of the fraction's element, because a time
// that has no fraction lacks that separator too.
func (l *Layout) add(e element) {
	last := len(l.elements) - 1
	if e.field == fraction && last >= 0 && l.elements[last].field == literal {
		before := l.elements[last].text
		if rest := strings.TrimRight(before, ".,"); len(rest) == len(before)-1 {
			e.text = before[len(rest):]
			l.elements = l.elements[:last]
			l.addText(rest)
		}
	}
	l.elements = append(l.elements, e)
}
