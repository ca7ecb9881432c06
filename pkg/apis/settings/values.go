package settings

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	largestCount   = 10000
	largestPercent = 1000
	// longestRegistry is the limit of a CapacityGrant's spec.zygote.registry.
	longestRegistry = 255
	hostLabel       = `[a-z0-9](?:[a-z0-9-]*[a-z0-9])?`
)

var (
	percentPattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d{1,9})?) ?%$`)
	// The groups are the host, the path and the digest. A tag is dropped: the digest decides.
	// Host and path are those that a CapacityGrant takes, but for the letter case of the host.
	templatePattern = regexp.MustCompile(`^((?i:(?:http://)?(?:localhost|` + hostLabel + `(?:\.` + hostLabel + `)+)(?::\d{1,5})?|(?:http://)?` + hostLabel + `:\d{1,5}))` +
		`((?:/[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*)+)(?::\w[\w.-]*)?(@sha256:[a-f0-9]{64})$`)
	// ParseQuantity takes minutes over an exponent such as 1e999999999.
	memoryPattern = regexp.MustCompile(`^[\d.]{1,20}([a-zA-Z]{1,2}|[eE]\d{1,2})?$`)
)

func parseCount(text string, least, most int32) (int32, bool) {
	n, err := strconv.ParseInt(text, 10, 32)
	return int32(n), err == nil && int32(n) >= least && int32(n) <= most
}

func parsePercent(text string, most float64) (float64, bool) {
	match := percentPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	percent, err := strconv.ParseFloat(match[1], 64)
	return percent, err == nil && percent <= most
}

func count(least, most int32, target func(*Settings) *int32) field {
	return field{
		allowed: fmt.Sprintf("a whole number from %d to %d", least, most),
		set: func(s *Settings, text string) bool {
			n, ok := parseCount(text, least, most)
			if ok {
				*target(s) = n
			}
			return ok
		},
	}
}

func amount(set func(*Settings, Amount)) field {
	return field{
		allowed: fmt.Sprintf("a whole number from 0 to %d or a percentage from 0%% to %d%%", largestCount, largestPercent),
		set: func(s *Settings, text string) bool {
			if n, ok := parseCount(text, 0, largestCount); ok {
				set(s, Amount{Value: float64(n)})
				return true
			}
			percent, ok := parsePercent(text, largestPercent)
			if ok {
				set(s, Amount{Value: percent, Percent: true})
			}
			return ok
		},
	}
}

func duration(target func(*Settings) *time.Duration) field {
	return field{
		allowed: "a duration from 1s to 24h, such as 90s",
		set: func(s *Settings, text string) bool {
			d, err := time.ParseDuration(text)
			if err != nil || d < time.Second || d > 24*time.Hour {
				return false
			}
			*target(s) = d
			return true
		},
	}
}

func either(first, second string, set func(s *Settings, isSecond bool)) field {
	return field{
		allowed: first + " or " + second,
		set: func(s *Settings, text string) bool {
			if !strings.EqualFold(text, first) && !strings.EqualFold(text, second) {
				return false
			}
			set(s, strings.EqualFold(text, second))
			return true
		},
	}
}

func bufferSize() field {
	fixed := amount(func(s *Settings, a Amount) { s.Buffer.Size, s.Buffer.Auto = a, false })
	return field{allowed: "auto, " + fixed.allowed, set: func(s *Settings, text string) bool {
		if !strings.EqualFold(text, "auto") {
			return fixed.set(s, text)
		}
		s.Buffer.Size, s.Buffer.Auto = Amount{}, true
		return true
	}}
}

func setWaitPercent(s *Settings, text string) bool {
	percent, ok := parsePercent(strings.TrimSuffix(text, "%")+"%", 50)
	if ok = ok && percent >= 0.01; ok {
		s.Buffer.WaitPercent = percent
	}
	return ok
}

func setWarmFor(s *Settings, text string) bool {
	percent, ok := parsePercent(strings.TrimSuffix(text, "%")+"%", 100)
	if ok {
		s.Inherit.WarmFor = percent
	}
	return ok
}

func setTemplate(s *Settings, text string) bool {
	match := templatePattern.FindStringSubmatch(text)
	if match == nil || len(match[1])+len(match[2]) > longestRegistry {
		return false
	}
	s.Fibers.Template = strings.ToLower(match[1]) + match[2] + match[3]
	return true
}

func setMemory(s *Settings, text string) bool {
	if !memoryPattern.MatchString(text) {
		return false
	}
	q, err := resource.ParseQuantity(text)
	// The lower bound catches "512m", which is half a byte, and a bare "512".
	if err != nil || q.CmpInt64(1<<10) < 0 || q.CmpInt64(1<<40) > 0 || q.CmpInt64(q.Value()) != 0 {
		return false
	}
	s.Fibers.Memory = &q
	return true
}
