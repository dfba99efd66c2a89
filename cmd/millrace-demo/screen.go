package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A screen draws the board. On a terminal it overwrites the previous drawing, and elsewhere it prints below it.
type screen struct {
	out      io.Writer
	terminal bool
	drawn    bool
}

// ANSI escape sequences.
const (
	saveCursor    = "\x1b7"
	restoreCursor = "\x1b8"
	wrapOff       = "\x1b[?7l"
	wrapOn        = "\x1b[?7h"
	linesUp       = "\x1b[%dF"
	eraseLine     = "\x1b[2K"
)

func (s *screen) Write(text []byte) (int, error) { return s.out.Write(text) }

func (s *screen) draw(lines []string) {
	if !s.terminal {
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
		fmt.Fprint(s, strings.Join(lines, "\n")+"\n\n")
		return
	}
	text := wrapOff + eraseLine + strings.Join(lines, "\n"+eraseLine) + "\n" + wrapOn
	if s.drawn {
		// The cursor goes back to where the user may be typing.
		text = saveCursor + fmt.Sprintf(linesUp, len(lines)) + text + restoreCursor
	}
	fmt.Fprint(s, text)
	s.drawn = true
}

// eraseInput removes the line that the user has just entered.
func (s *screen) eraseInput() {
	if s.terminal {
		fmt.Fprintf(s, linesUp+eraseLine, 1)
	}
}
