package settings

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/headroom/headroom/internal/base/words"
)

var separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

// nearMiss returns the setting that an unknown key was probably meant to be, if any.
func nearMiss(key, prefix string) string { return nearest(key, prefix, sortedNames...) }

// nearest is nearMiss among some of the settings.
func nearest(key, prefix string, candidates ...string) string {
	const mostEdits, longestName = 2, 40
	domain, name, found := strings.Cut(strings.ToLower(key), "/")
	if !found {
		domain, name = "", domain
	}
	// Another product's annotation is none of our business, however it is named.
	ours := domain == "" || strings.Contains(domain, "knative") || strings.Contains(domain, "headroom") ||
		strings.HasPrefix(domain, "autoscal") || len(domain) <= longestName && levenshtein.ComputeDistance(domain+"/", LevelPrefix) <= mostEdits
	if !ours || len(name) > longestName {
		return ""
	}
	if prefix != Prefix {
		candidates = slices.DeleteFunc(slices.Clone(candidates), revisionOnly)
	}
	return words.Nearest(name, candidates)
}
