package recommend

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"knative.dev/serving/pkg/apis/autoscaling"

	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/pkg/apis/settings"
)

const (
	utilization = "target-utilization-percentage"
	delay       = "scale-down-delay"
	retention   = "scale-to-zero-pod-retention-period"
	// mostCount is the largest count that Headroom's settings take.
	mostCount = 10_000
)

// ladder is a range of settings in which a higher step costs more and waits less. An empty value takes a setting off.
type ladder struct {
	name  string
	steps []map[string]string
}

func newLadder(name, setting string, values []string) ladder {
	l := ladder{name: name}
	for _, value := range values {
		l.steps = append(l.steps, map[string]string{setting: value})
	}
	return l
}

func ladderOf(setting, values string) ladder {
	return newLadder(setting, setting, strings.Fields(values))
}

// counts goes from 0 to most, in steps of at least unit and about 3%.
func counts(most, unit int, suffix string) (values []string) {
	for n := 0; n < most; n += unit * max(1, n/unit/32) {
		values = append(values, fmt.Sprint(n, suffix))
	}
	return append(values, fmt.Sprint(most, suffix))
}

// sharesUpTo has auto's shares of waiting. One above the target could meet it on a short trace, but feedback would then undo that.
func sharesUpTo(target float64) (values []string) {
	for _, part := range []float64{1, 0.8, 0.6, 0.4, 0.2, 0.1, 0.01} {
		values = append(values, fmt.Sprintf("%.3g", max(part*min(target, 50), 0.01)))
	}
	return slices.Compact(values)
}

func (s *search) firstFamilies() (families []*family) {
	// Activators divide the pods, so more can be needed than ever were busy.
	most := min(2*s.load.peakPods+1, mostCount)
	floor := "min-scale"
	if s.fibers() {
		floor = "min-fibers"
	}
	floors := newLadder(floor, floor, counts(min(most, s.ceiling()), 1, ""))
	utilizations := ladderOf(utilization, "100 95 90 85 80 75 70 65 60 55 50 45 40 35 30 25 20 15 10 7 5 3 2 1")
	delays := ladderOf(delay, "0s 30s 1m 2m 3m 5m 7m 10m 15m 20m 30m 45m 1h")
	full, auto := map[string]string{utilization: "100"}, map[string]string{"scale-buffer": "auto"}

	for _, stock := range s.sides() {
		add := func(l ladder, fixed map[string]string) {
			if n := len(l.steps); n > 0 {
				families = append(families, &family{ladder: l, stock: stock, fixed: fixed, high: n, next: n / 2, stride: n})
			}
		}
		if stock {
			add(floors, nil)
			add(floors, full)
			add(utilizations, nil)
			add(utilizations, map[string]string{delay: "15m"})
			add(delays, nil)
			if s.load.hasSilences {
				add(ladderOf(retention, "1m 2m 5m 10m 15m 30m 45m 1h"), nil)
			}
			continue
		}
		add(newLadder("auto", "scale-buffer-wait-percentage", sharesUpTo(s.target)), auto)
		add(newLadder("a count", "scale-buffer", counts(most, 1, "")), full)
		add(newLadder("a percentage", "scale-buffer", counts(1000, 5, "%")), full)
		add(floors, full)
		add(delays, full)
		add(s.load.schedules(), full)
		if s.load.hasSilences && !s.fibers() {
			warm := ladderOf("keep-warm", "2m 5m 10m 15m 30m 1h 2h 4h 8h 1d 3d 7d")
			add(warm, nil)
			add(warm, merged(auto, map[string]string{"scale-buffer-idle": "release"}))
		}
	}
	return families
}

// variations returns each side's best family with one more setting, or another value of one. Each starts at that family's best step.
func (s *search) variations() (families []*family) {
	for _, stock := range s.sides() {
		parent := s.leader(stock)
		if parent.varied {
			continue
		}
		parent.varied = true
		vary := func(of *family, change map[string]string) {
			families = append(families, &family{ladder: of.ladder, stock: stock, fixed: merged(of.fixed, change), high: len(of.steps), next: of.bestStep, stride: 2})
		}
		for _, l := range s.extras(stock, parent.best.Settings["scale-buffer"] == "auto") {
			_, climbed := parent.steps[0][l.name]
			for _, change := range l.steps {
				if !climbed && s.base.Settings[l.name] == "" && parent.fixed[l.name] != change[l.name] {
					vary(parent, change)
				}
			}
		}
		// Knative's settings work on Headroom too.
		if !stock && !s.fibers() {
			if rival := s.leader(true); compare(rival.best, parent.best, s.target) < 0 {
				vary(rival, nil)
			}
		}
	}
	return families
}

// extras are the settings that are worth trying beside another.
func (s *search) extras(stock, auto bool) []ladder {
	extras := []ladder{ladderOf(delay, "1m 10m 1h")}
	if !auto { // That takes the place of the KPA's demand.
		extras = append(extras, ladderOf("window", "20s 5m"), ladderOf(utilization, "50 85"))
	}
	if usual := min(s.load.meanPods, s.ceiling()); usual > 0 && !s.fibers() {
		extras = append(extras, ladderOf("min-scale", strconv.Itoa(usual)))
	}
	if schedules := s.load.schedules().steps; !stock && schedules != nil {
		extras = append(extras, ladder{"scale-schedule", schedules[len(schedules)/4:][:1]})
	}
	return extras
}

// ceiling returns the user's upper bound on a floor.
func (s *search) ceiling() int {
	given := annotations.Prefixed(s.base.Settings)
	if s.fibers() {
		defaults, _ := settings.FromConfigMap(nil)
		inForce, _ := defaults.WithAnnotations(given) // The replay reports any problem.
		return int(inForce.Fibers.Max)
	}
	if n, err := strconv.Atoi(autoscaling.MaxScaleAnnotation.Value(given)); err == nil && n > 0 {
		return n
	}
	return mostCount
}
