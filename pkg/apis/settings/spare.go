package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/headroom/headroom/internal/base/scalar"
)

const (
	// none turns off what a farther level has set.
	none = "none"

	longestKeepWarm   = 365 * 24 * time.Hour
	mostResources     = 16
	spareLimitExample = "as in nvidia.com/gpu=4, pods=20"
)

// daysPattern splits off the days, which Go's durations lack.
var daysPattern = regexp.MustCompile(`^(\d{1,3}(?:\.\d{1,9})?)d(\d.*)?$`)

func parseKeepWarm(text string) (time.Duration, error) {
	if strings.EqualFold(text, none) {
		return 0, nil
	}
	if match := daysPattern.FindStringSubmatch(text); match != nil {
		text = strings.Repeat(match[1]+"h", 24) + match[2] // ParseDuration adds them up, and guards against overflow.
	}
	d, err := time.ParseDuration(text)
	if err != nil || d != 0 && d < time.Second || d > longestKeepWarm {
		return 0, errors.New("it must be none, or a duration from 1s to 365d, such as 30m, 2h or 1d12h")
	}
	return d, nil
}

func parseSpareLimit(text string) (*SpareLimit, error) {
	if strings.EqualFold(text, none) {
		return nil, nil
	}
	most := corev1.ResourceList{}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		// The colon comes with lines that are copied from a ResourceQuota.
		written, amount, found := strings.Cut(strings.Replace(entry, ":", "=", 1), "=")
		if !found {
			return nil, fmt.Errorf("%.60q is no resource with a quantity, %s", strings.TrimSpace(entry), spareLimitExample)
		}
		name, err := parseResource(strings.TrimSpace(written))
		if err != nil {
			return nil, err
		}
		if _, again := most[name]; again {
			return nil, fmt.Errorf("it has %s twice", name)
		}
		if len(most) == mostResources {
			return nil, fmt.Errorf("it has more than the limit of %d resources", mostResources)
		}
		if most[name], err = parseMost(name, strings.Trim(amount, " \t\r\"'")); err != nil {
			return nil, err
		}
	}
	// An empty value is more likely a template's slip than a wish to lift the cluster's limit.
	if len(most) == 0 {
		return nil, errors.New("it must be none, or resources with quantities, " + spareLimitExample)
	}
	return &SpareLimit{most}, nil
}

// parseResource returns the name that a pod's requests have for a resource. It also takes a ResourceQuota's names for the same.
// It refuses one that no pod can have, since that would limit nothing.
func parseResource(written string) (corev1.ResourceName, error) {
	const nvidia, mostEdits = "nvidia.com", 2
	name, ofLimits := strings.CutPrefix(strings.TrimPrefix(written, "requests."), "limits.")
	lower := strings.TrimPrefix(strings.ToLower(name), "count/")
	vendor, kind, _ := strings.Cut(lower, "/")
	near := func(a, b string) bool {
		return len(a) <= len(b)+mostEdits && levenshtein.ComputeDistance(a, b) <= mostEdits
	}
	meant := func(name string) (corev1.ResourceName, error) {
		return "", fmt.Errorf("%.60q is no resource of a pod: did you mean %s?", written, name)
	}
	if lower == "gpu" || lower == "gpus" || lower == nvidia+"/gpus" || kind == "gpu" && vendor != nvidia && (vendor == "nvidia" || near(vendor, nvidia)) {
		return meant(nvidia + "/gpu")
	}
	for _, native := range []string{"pods", "cpu", "memory", "ephemeral-storage"} {
		switch {
		case lower == native && ofLimits:
			return "", fmt.Errorf("%.60q cannot be limited, since only requests count: write %s", written, native)
		case lower == native:
			return corev1.ResourceName(native), nil
		case near(lower, native) || lower == "mem" && native == "memory":
			return meant(native)
		}
	}
	if kind == "gpu" {
		name = lower // Other devices may have capitals in their names.
	}
	// A pod's limit on these two kinds is always its request.
	extended, hugePages := kind != "" && strings.Contains(vendor, ".") && !strings.HasPrefix(name, "count/"), strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
	if !extended && !hugePages || len(validation.IsQualifiedName(name)) > 0 {
		return "", fmt.Errorf("%.60q is no resource of a pod, such as pods, cpu, memory or nvidia.com/gpu", written)
	}
	return corev1.ResourceName(name), nil
}

func parseMost(name corev1.ResourceName, text string) (resource.Quantity, error) {
	q := scalar.Quantity(text)
	// Only a quantity that was read has a Format, which tells 0Gi from a mistake.
	if q.Format == "" || !strings.ContainsAny(text, "0123456789") {
		return q, fmt.Errorf("%s needs a quantity, such as 4 or 64Gi, and a comma before the next resource", name)
	}
	// This catches memory=512m, which is half a byte.
	if whole := q.DeepCopy(); name != corev1.ResourceCPU && !whole.RoundUp(0) {
		return q, fmt.Errorf("%s needs a whole number, and %s is none", name, text)
	}
	return q, nil
}

func parseWaitTime(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > 24*time.Hour {
		return 0, errors.New("it must be a duration from 0s to 24h, such as 10s")
	}
	return d, nil
}
