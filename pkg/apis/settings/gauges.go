package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/headroom/headroom/internal/base/scalar"
)

const (
	mostGauges, mostConditions = 8, 4
	// A smaller target is more likely a slip than a wish for a million pods.
	smallestTarget, largestTarget = 0.001, 1e12
)

// ScaleOn is a value of scale-on. Copies of Settings share it, so it must not be changed.
type ScaleOn struct{ Gauges []Gauge }

// Gauge is a metric that the pods export, and how much of it one pod should have.
type Gauge struct {
	Name   string
	Target float64
	// Labels pick some of its series.
	Labels []Label
}

// Label is one condition on a series. A label that a series lacks has the value "".
type Label struct {
	Name, Value string
	Differs     bool
}

// String returns the name with its selector.
func (g Gauge) String() string {
	if g.Labels == nil {
		return g.Name
	}
	var conditions []string
	for _, l := range g.Labels {
		conditions = append(conditions, l.Name+map[bool]string{true: "!"}[l.Differs]+`="`+l.Value+`"`)
	}
	return g.Name + "{" + strings.Join(conditions, ",") + "}"
}

// IsShare reports whether the gauge is a part of a whole, such as a cache's use, so that a pod has the mean of its series.
func (g Gauge) IsShare() bool {
	return sharePattern.MatchString(g.Name) || g.Target <= 1 && strings.HasSuffix(g.Name, "usage")
}

// Endpoint is where each pod has its gauges.
type Endpoint struct {
	// Port is 0 for the one on which the container serves.
	Port int32
	// Path is empty for /metrics.
	Path string
}

var (
	gaugePattern = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]{0,199}$`)
	// entryPattern matches up to the next comma or line end that is outside a selector.
	entryPattern    = regexp.MustCompile(`(?:\{(?:"[^"]*"|[^"}])*\}|[^,\n])+`)
	labelPattern    = regexp.MustCompile(`^\s*([a-zA-Z_]\w{0,99})\s*(!?)=\s*"([^"\\\pC]{0,200})"\s*(?:,\s*|$)`)
	sharePattern    = regexp.MustCompile(`(?i)[_:](perc|percent|percentage|ratio|fraction|util|utili[sz]ation|hit_rate)$`)
	endpointPattern = regexp.MustCompile(`^(?::(\d{1,5}))?(/[\w.~/-]{0,199})?$`)
	// A scrape of these would count as a request, and keep the Revision from zero; or it would drain the pod.
	queueProxyPorts = []int32{8012, 8013, 8022, 8112}
)

// parseScaleOn returns nil for "none" or no text, with which a nearer level turns a default off.
func parseScaleOn(text string) (*ScaleOn, error) {
	var gauges []Gauge
	for _, entry := range entryPattern.FindAllString(text, -1) {
		if strings.TrimSpace(entry) == "" || strings.EqualFold(text, "none") {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		var labels []Label
		if begin, end := strings.Index(entry, "{"), strings.LastIndex(entry, "}"); begin >= 0 && end > begin {
			name, value = entry[:begin], strings.TrimPrefix(strings.TrimSpace(entry[end+1:]), "=")
			for rest := entry[begin+1 : end]; rest != ""; {
				match := labelPattern.FindStringSubmatch(rest)
				if match == nil || len(labels) == mostConditions {
					return nil, fmt.Errorf(`a selector has up to %d of label="value" or label!="value", with commas between them`, mostConditions)
				}
				labels, rest = append(labels, Label{match[1], match[3], match[2] != ""}), rest[len(match[0]):]
			}
		}
		name = strings.TrimSpace(name)
		target, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		switch {
		case !gaugePattern.MatchString(name):
			return nil, fmt.Errorf("%.60q is no metric's name: write NAME=TARGET, and commas between them", name)
		case err != nil || !(target >= smallestTarget && target <= largestTarget):
			return nil, fmt.Errorf("%s needs a target for one pod, from %g to %g, as in %[1]s=4", name, smallestTarget, largestTarget)
		case slices.ContainsFunc(gauges, func(g Gauge) bool { return g.Name == name && slices.Equal(g.Labels, labels) }):
			return nil, fmt.Errorf("it has %s twice", name)
		case len(gauges) == mostGauges:
			return nil, fmt.Errorf("it has more than the limit of %d gauges", mostGauges)
		}
		gauges = append(gauges, Gauge{name, target, labels})
	}
	if len(gauges) == 0 {
		return nil, nil
	}
	return &ScaleOn{gauges}, nil
}

func parseEndpoint(text string) (Endpoint, error) {
	match := endpointPattern.FindStringSubmatch(text)
	if match == nil {
		return Endpoint{}, errors.New("it must be a port, a path or both, without a host, such as :8000/metrics")
	}
	port, err := scalar.Count(1, 65535)(match[1])
	switch {
	case match[1] != "" && err != nil:
		return Endpoint{}, errors.New("the port must be from 1 to 65535")
	case slices.Contains(queueProxyPorts, port):
		return Endpoint{}, fmt.Errorf("port %d is Knative's queue-proxy: name your own container's", port)
	}
	return Endpoint{port, match[2]}, nil
}
