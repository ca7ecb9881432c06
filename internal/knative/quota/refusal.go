package quota

import (
	"regexp"
	"strings"

	"github.com/headroom/headroom/internal/base/scalar"
)

// exceeded is in the words of the API server's admission. It lists only the resources that the pod would exceed.
var exceeded = regexp.MustCompile(`exceeded quota: ([\w.-]+), requested: (\S+), used: `)

// Exceeded reports whether a message is that of a pod which a quota has refused.
func Exceeded(message string) bool { return exceeded.MatchString(message) }

// Refused returns what the pod of such a message has asked for on each.
func (lines Lines) Refused(message string) []float64 {
	amounts, match := make([]float64, len(lines)), exceeded.FindStringSubmatch(message)
	if match == nil {
		return amounts
	}
	for item := range strings.SplitSeq(match[2], ",") {
		resource, text, _ := strings.Cut(item, "=")
		for i, l := range lines {
			if l.quota.Name == match[1] && string(l.resource) == resource {
				amount := scalar.Quantity(text)
				amounts[i] = amount.AsApproximateFloat64()
			}
		}
	}
	return amounts
}
