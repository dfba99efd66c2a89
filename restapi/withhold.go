package restapi

import (
	"regexp"
	"slices"

	"github.com/gin-gonic/gin"
)

// quoting matches the words after which an error may quote a message: the place of a bad record, or
// the code of a ClickHouse exception. They come before the quote, so no message can move the cut.
var quoting = regexp.MustCompile(`offset \d+(?: of [^:\n]*)?: (?:column "[^"\n]*": )?|column "[^"\n]*": |Code: (\d+)\. `)

// ClickHouse's errors about logins, grants, names, load and replicas, which quote no row.
var harmlessCodes = []string{"60", "81", "164", "192", "193", "194", "195", "201", "202", "242", "252", "285", "497", "516", "999"}

// Withhold cuts an error's text where it may begin to quote a message.
func Withhold(text string) string {
	for _, at := range quoting.FindAllStringSubmatchIndex(text, -1) {
		if at[2] < 0 || !slices.Contains(harmlessCodes, text[at[2]:at[3]]) {
			return text[:at[1]] + "[the rest may quote a message; the API shows it to admins]"
		}
	}
	return text
}

// shown returns as much of an error's text as the caller may see.
func shown(c *gin.Context, text string) string {
	if isAdmin(c) {
		return text
	}
	return Withhold(text)
}
