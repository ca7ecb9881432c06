package trace

import (
	"fmt"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/base/words"
)

// Summary lets a person see whether a trace was read as they meant. Its JSON is a format to keep.
type Summary struct {
	Requests int `json:"requests"`
	// SpanSeconds is from the first arrival to the last. Without one, there is no rate and no load.
	SpanSeconds           float64 `json:"span_seconds"`
	RequestsPerSecond     float64 `json:"requests_per_second"`
	MedianDurationSeconds float64 `json:"median_duration_seconds"`
	// Load is the mean of the requests at once, if none waited.
	Load float64 `json:"load"`
	// Services is set if the source tells them apart.
	Services int `json:"services,omitempty"`
	// Seed is set if the arrivals were drawn from counts.
	Seed int `json:"seed,omitempty"`
}

// Summary takes the median from an even sample of a long trace.
func (t *Trace) Summary() Summary {
	s := Summary{Services: len(t.Services), Requests: len(t.Requests), SpanSeconds: t.Requests[len(t.Requests)-1].Arrival - t.Requests[0].Arrival}
	var durations []float64
	var busy float64
	for i, r := range t.Requests {
		if busy += r.Duration; i%(s.Requests/mostLookedAt+1) == 0 {
			durations = append(durations, r.Duration)
		}
	}
	if s.MedianDurationSeconds = median(durations); s.SpanSeconds > 0 {
		s.RequestsPerSecond, s.Load = float64(s.Requests)/s.SpanSeconds, busy/s.SpanSeconds
	}
	if t.Drawn {
		s.Seed = Seed
	}
	return s
}

func (s Summary) String() string {
	text := fmt.Sprintf("%s in %v, %s a second; median duration %s s; load %s at once", words.Count(s.Requests, "request"),
		span(s.SpanSeconds).Round(time.Second), figure(s.RequestsPerSecond), figure(s.MedianDurationSeconds), figure(s.Load))
	if s.Services > 0 {
		text = words.Count(s.Services, "Service") + ", " + text
	}
	if s.Seed != 0 {
		text += fmt.Sprintf("; arrivals drawn from counts with the fixed seed %d", s.Seed)
	}
	return text
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// median sorts the values. It is 0 if there are none.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}
