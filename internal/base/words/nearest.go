package words

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// Nearest returns the known name that another is a slip for, or "". Letter case and separators do not count.
func Nearest(name string, known []string) (meant string) {
	name, fewest := separators.Replace(strings.ToLower(name)), 3
	for _, candidate := range known {
		letters := len(candidate) - strings.Count(candidate, "-") - strings.Count(candidate, ".")
		if max(letters-len(name), len(name)-letters) >= fewest {
			continue
		}
		if edits := levenshtein.ComputeDistance(name, separators.Replace(strings.ToLower(candidate))); edits < fewest {
			meant, fewest = candidate, edits
		}
	}
	return meant
}
