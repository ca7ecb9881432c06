package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/headroom/headroom/internal/base/calendar"
)

const (
	// longestSchedule is in bytes, and below the length at which the autoscaler cuts a Service's annotations.
	longestSchedule = 4000
	mostWindows     = 32
	longestWindow   = 31 * 24 * time.Hour
)

// Schedule is a value of scale-schedule. It is never changed.
type Schedule struct {
	// Text is as it was written.
	Text    string
	Windows []Window
}

// Window is a time that recurs, and the replicas to have in it.
type Window struct {
	// Start is the cron expression, and Opens its times.
	Start    string
	Opens    calendar.Times
	Duration time.Duration
	MinScale int32
	Buffer   Amount
}

func setSchedule(s *Settings, text string) error {
	if len(text) > longestSchedule {
		return fmt.Errorf("it is longer than the limit of %d bytes", longestSchedule)
	}
	var written []map[string]string
	if err := yaml.Unmarshal([]byte(text), &written); err != nil && !strings.EqualFold(text, "none") {
		cause, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  "), "\n")
		return fmt.Errorf(`it must be a list of windows, such as [{start: "0 9 * * 1-5", duration: 8h, min-scale: 4}] (%.120s)`, cause)
	}
	if len(written) > mostWindows {
		return fmt.Errorf("it has more than the limit of %d windows", mostWindows)
	}
	var windows []Window
	for i, values := range written {
		window, err := parseWindow(values)
		if err != nil {
			return fmt.Errorf("window %d: %w", i+1, err)
		}
		windows = append(windows, window)
	}
	if s.Floors.Schedule = nil; len(windows) > 0 {
		s.Floors.Schedule = &Schedule{text, windows}
	}
	return nil
}

var windowKeys = []string{"start", "duration", "timeZone", "min-scale", "scale-buffer"}

func parseWindow(written map[string]string) (w Window, err error) {
	values := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		// The keys are in two styles, so either passes for each.
		i := slices.IndexFunc(windowKeys, func(known string) bool { return strings.EqualFold(separators.Replace(key), separators.Replace(known)) })
		if i < 0 {
			return w, fmt.Errorf("%.40q is none of %s", key, strings.Join(windowKeys, ", "))
		}
		if _, again := values[windowKeys[i]]; again {
			return w, fmt.Errorf("it has %s twice", windowKeys[i])
		}
		values[windowKeys[i]] = strings.TrimSpace(written[key])
	}
	wrong := func(key string, why error) (Window, error) {
		return w, fmt.Errorf("%s %.40q: %w", key, values[key], why)
	}
	if values["start"] == "" || values["duration"] == "" || values["min-scale"]+values["scale-buffer"] == "" {
		return w, errors.New("it needs start, duration, and min-scale or scale-buffer")
	}

	zone, err := calendar.Zone(values["timeZone"])
	if err != nil {
		return wrong("timeZone", err)
	}
	w.Start = strings.Join(strings.Fields(values["start"]), " ")
	if w.Opens, err = calendar.Parse(w.Start, zone); err != nil {
		return wrong("start", err)
	}
	if w.Duration, err = time.ParseDuration(values["duration"]); err != nil || w.Duration < time.Second || w.Duration > longestWindow {
		return wrong("duration", fmt.Errorf("it must be from 1s to %.0fh, such as 1h30m", longestWindow.Hours()))
	}
	if err := count(0, largestCount, func(*Settings) *int32 { return &w.MinScale }).apply(nil, cmp.Or(values["min-scale"], "0")); err != nil {
		return wrong("min-scale", err)
	}
	if err := amount(func(_ *Settings, a Amount) { w.Buffer = a }).apply(nil, cmp.Or(values["scale-buffer"], "0")); err != nil {
		return wrong("scale-buffer", err)
	}
	return w, nil
}
