package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/headroom/headroom/internal/base/scalar"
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
)

var parseCount = scalar.Count(0, largestCount)

// parsePercent reads the likes of 12.5%.
func parsePercent(text string, most float64) (float64, bool) {
	match := percentPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	percent, err := strconv.ParseFloat(match[1], 64)
	return percent, err == nil && percent <= most
}

// percentage returns a reader for a setting that can only be a percentage, and so needs no % sign.
func percentage(least, most float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		if percent, ok := parsePercent(strings.TrimSuffix(text, "%")+"%", most); ok && percent >= least {
			return percent, nil
		}
		return 0, fmt.Errorf("it must be a number from %g to %g", least, most)
	}
}

// either returns a reader for a setting that is one of two words.
func either[T any](first string, ifFirst T, second string, ifSecond T) func(string) (T, error) {
	return func(text string) (value T, err error) {
		switch {
		case strings.EqualFold(text, first):
			return ifFirst, nil
		case strings.EqualFold(text, second):
			return ifSecond, nil
		}
		return value, fmt.Errorf("it must be %s or %s", first, second)
	}
}

func parseQueue(text string) (Queue, error) {
	queue, known := map[string]Queue{"auto": OneWhereItHelps, "true": One, "false": Divided}[strings.ToLower(text)]
	if !known {
		return queue, errors.New("it must be auto, true or false")
	}
	return queue, nil
}

var anyAmount = fmt.Sprintf("a whole number from 0 to %d or a percentage from 0%% to %d%%", largestCount, largestPercent)

func parseAmount(text string) (Amount, error) {
	if n, err := parseCount(text); err == nil {
		return Amount{Value: float64(n)}, nil
	}
	if percent, ok := parsePercent(text, largestPercent); ok {
		return Amount{Value: percent, Percent: true}, nil
	}
	return Amount{}, errors.New("it must be " + anyAmount)
}

func parseSurge(text string) (*Amount, error) {
	surge, err := parseAmount(text)
	return &surge, err
}

func (b *Buffer) setSize(text string) error {
	size, err := parseAmount(text)
	auto := strings.EqualFold(text, "auto")
	if err != nil && !auto {
		return errors.New("it must be auto, " + anyAmount)
	}
	b.Size, b.Auto = size, auto
	return nil
}

func parseTemplate(text string) (string, error) {
	match := templatePattern.FindStringSubmatch(text)
	if match == nil || len(match[1])+len(match[2]) > longestRegistry {
		return "", errors.New("it must be an image pinned by digest, as registry/path@sha256:…, whose registry has a dot or a port")
	}
	return strings.ToLower(match[1]) + match[2] + match[3], nil
}

func parseMemory(text string) (*resource.Quantity, error) {
	q := scalar.Quantity(text)
	// The lower bound catches "512m", which is half a byte, and a bare "512".
	if q.CmpInt64(1<<10) < 0 || q.CmpInt64(1<<40) > 0 || q.CmpInt64(q.Value()) != 0 {
		return nil, errors.New("it must be a quantity of whole bytes from 1Ki to 1Ti, such as 64Mi")
	}
	return &q, nil
}
