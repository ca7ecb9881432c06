package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	mostGauges = 8
	// A smaller target is more likely a slip than a wish for a million pods.
	smallestTarget, largestTarget = 0.001, 1e12
)

// ScaleOn is a value of scale-on. It is never changed.
type ScaleOn struct{ Gauges []Gauge }

// Gauge is a metric that the pods export, and how much of it one pod should have.
type Gauge struct {
	Name   string
	Target float64
}

// Endpoint is where each pod has its gauges. A Port of 0 is the one on which its container serves, and an empty Path is /metrics.
type Endpoint struct {
	Port int32
	Path string
}

var (
	gaugePattern    = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]{0,199}$`)
	endpointPattern = regexp.MustCompile(`^(?::(\d{1,5}))?(/[\w.~/-]{0,199})?$`)
	// A scrape of these would count as a request, and keep the Revision from zero; or it would drain the pod.
	queueProxyPorts = []int32{8012, 8013, 8022, 8112}
)

func setScaleOn(s *Settings, text string) error {
	var gauges []Gauge
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(entry) == "" || strings.EqualFold(text, "none") {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		target, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		switch {
		case !gaugePattern.MatchString(name):
			return fmt.Errorf("%.60q is no metric's name: write NAME=TARGET, without labels, and commas between them", name)
		case err != nil || !(target >= smallestTarget && target <= largestTarget):
			return fmt.Errorf("%s needs a target for one pod, from %g to %g, as in %[1]s=4", name, smallestTarget, largestTarget)
		case slices.ContainsFunc(gauges, func(g Gauge) bool { return g.Name == name }):
			return fmt.Errorf("it has %s twice", name)
		case len(gauges) == mostGauges:
			return fmt.Errorf("it has more than the limit of %d gauges", mostGauges)
		}
		gauges = append(gauges, Gauge{name, target})
	}
	if s.Floors.ScaleOn = nil; len(gauges) > 0 {
		s.Floors.ScaleOn = &ScaleOn{gauges}
	}
	return nil
}

func setEndpoint(s *Settings, text string) error {
	match := endpointPattern.FindStringSubmatch(text)
	if match == nil {
		return errors.New("it must be a port, a path or both, without a host, such as :8000/metrics")
	}
	port, ok := parseCount(match[1], 1, 65535)
	switch {
	case match[1] != "" && !ok:
		return errors.New("the port must be from 1 to 65535")
	case slices.Contains(queueProxyPorts, port):
		return fmt.Errorf("port %d is Knative's queue-proxy: name your own container's", port)
	}
	s.Floors.Endpoint = Endpoint{port, match[2]}
	return nil
}
