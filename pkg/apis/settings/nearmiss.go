package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var (
	sortedNames = slices.Sorted(maps.Keys(fields))
	separators  = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
)

// nearMiss returns the setting that an unknown key was probably meant to be, if any.
func nearMiss(key, prefix string) string {
	const mostEdits, longestName = 2, 40
	domain, name, found := strings.Cut(key, "/")
	if !found {
		domain, name = "", key
	}
	// Another product's annotation is none of our business, however it is named.
	ours := domain == "" || strings.Contains(domain, "knative") || strings.Contains(domain, "headroom") ||
		strings.HasPrefix(domain, "autoscal")
	if !ours || len(name) > longestName {
		return ""
	}
	name = separators.Replace(strings.ToLower(name))
	meant, fewest := "", mostEdits+1
	for _, candidate := range sortedNames {
		if prefix != Prefix && fields[candidate].annotationOnly {
			continue
		}
		if edits := levenshtein.ComputeDistance(name, separators.Replace(candidate)); edits < fewest {
			meant, fewest = candidate, edits
		}
	}
	return meant
}
