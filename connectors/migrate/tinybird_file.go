package migrate

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"millrace/connectors/migrate/translate"
)

const maxIncludeDepth = 10

var (
	// instruction matches a line that starts in the first column, and the indented lines that follow it.
	// Its groups are the instruction's name, the rest of that line, and those other lines.
	instruction     = regexp.MustCompile(`(?m)^([A-Za-z_]+)[ \t]*(.*)((?:\n(?:(?:[ \t#]|--).*)?$)*)`)
	trailingComment = regexp.MustCompile(`\s+(--|#)\s.*$`)
	// tinybirdSecret matches {{ tb_secret("NAME", "default") }} and ${NAME}. The default is for local work only,
	// so it is not used.
	tinybirdSecret    = regexp.MustCompile(`\{\{\s*tb_secret\(\s*["']([^"']+)["'].*?\)\s*\}\}|\$\{(\w+)\}`)
	notInVariableName = regexp.MustCompile(`\W`)
)

// readInstructions adds the instructions of a Tinybird file, and of those that it includes, to the unread keys of t.
// inFile is " in NAME" for a file that another refers to, and is added to errors.
func (im *importer) readInstructions(t *translate.Translator, text, inFile string, depth int) {
	for _, line := range strayLines(text) {
		t.Refuse(fmt.Sprintf("line %d", line), "is not understood%s; "+
			"start an instruction in the first column, and indent only what follows a >", inFile)
	}
	for _, match := range instruction.FindAllStringSubmatch(text, -1) {
		key := strings.ToUpper(match[1])
		value := instructionValue(match[2], match[3])
		switch {
		case key == "INCLUDE":
			name := path.Base(value)
			if included, given := im.included[name]; given && depth < maxIncludeDepth {
				im.readInstructions(t, included, " in "+name, depth+1)
			} else {
				t.Refuse(key, "give the file %s too, without parameters", value)
			}
		case strings.HasPrefix(key, "KAFKA_"):
			t.Unread[key] = im.replaceTinybirdSecrets(value)
		default:
			t.Unread[key] = value
		}
	}
}

// instructionValue returns the rest of an instruction's line without quotes, or after a > the block of lines below.
func instructionValue(restOfLine, block string) string {
	value := strings.TrimSpace(trailingComment.ReplaceAllString(restOfLine, ""))
	if start, hasBlock := strings.CutPrefix(value, ">"); hasBlock {
		return strings.TrimSpace(start + block)
	}
	last := len(value) - 1
	if last > 0 && value[0] == value[last] && strings.ContainsAny(value[:1], `"'`) {
		return value[1:last]
	}
	return value
}

func (im *importer) replaceTinybirdSecrets(value string) string {
	return tinybirdSecret.ReplaceAllStringFunc(value, func(found string) string {
		match := tinybirdSecret.FindStringSubmatch(found)
		return im.secretReference(notInVariableName.ReplaceAllString(match[1]+match[2], "_"))
	})
}

// strayLines returns the numbers of the lines that are neither blank, a comment, an instruction nor part of its block.
func strayLines(text string) (numbers []int) {
	inBlock := false
	for i, line := range strings.Split(text, "\n") {
		if match := instruction.FindStringSubmatch(line); match != nil {
			inBlock = strings.HasPrefix(match[2], ">")
			continue
		}
		content := strings.TrimSpace(line)
		if content == "" || strings.HasPrefix(content, "#") || strings.HasPrefix(content, "--") {
			continue
		}
		if indented := strings.ContainsAny(line[:1], " \t"); !inBlock || !indented {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}
