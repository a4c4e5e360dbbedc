package tools

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The year turns on 1 September, when England is always on summer time.
var summerTime = time.FixedZone("BST", 3600)

var yearPattern = regexp.MustCompile(`^(20\d\d) ?[-/–] ?(\d\d|\d{4})$`)

// academicYear returns a year as the tables have it, such as "2024-25". No text means the year of now.
func academicYear(text string, now time.Time) (string, error) {
	now = now.In(summerTime)
	start := now.Year()
	if now.Month() < time.September {
		start--
	}
	if text = strings.TrimSpace(text); text != "" {
		parts := yearPattern.FindStringSubmatch(text)
		if parts != nil {
			start, _ = strconv.Atoi(parts[1]) // It is four digits.
		}
		if parts == nil || !strings.HasSuffix(strconv.Itoa(start+1), parts[2]) {
			return "", invalid("%q is not an academic year. Give two years in a row, such as 2024-25, 2024/25 or 2024-2025.", text)
		}
	}
	return fmt.Sprintf("%d-%02d", start, (start+1)%100), nil
}
