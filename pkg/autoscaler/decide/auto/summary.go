package auto

import (
	"time"

	"github.com/headroom/headroom/internal/base/season"
)

// Summary is what a Learner hands on to a restart or a successor. Its JSON is a format to keep.
type Summary struct {
	Level float64 `json:"level"`
	// Rise is the margin that is kept for bursts, and Peak the highest load of the recent past.
	Rise           float64 `json:"rise"`
	Peak           float64 `json:"peak"`
	ServiceSeconds float64 `json:"serviceSeconds"`
	StartupSeconds float64 `json:"startupSeconds"`
	// Expires is set while Rise or Peak is itself handed on, so that a chain of rollouts cannot keep it for ever.
	Expires time.Time `json:"expires,omitzero"`
	// Margin is how many times as many requests have waited as were expected to. 0 stands for 1.
	Margin float64 `json:"margin,omitempty"`
	// FeedbackSeconds is how much of the long memory has been filled.
	FeedbackSeconds float64 `json:"feedbackSeconds,omitempty"`
	// Record is the highest load of the long memory, and Means the mean capacity that each forecast has held.
	Record float64     `json:"record,omitempty"`
	Means  PerForecast `json:"means,omitzero"`
	// Spreads has the spread of normal shortfalls that would have needed the same margin, without the recent past.
	Spreads PerForecast `json:"spreads,omitzero"`
	// Queues is how many activators divide the replicas. 0 stands for 1.
	Queues int32 `json:"queues,omitempty"`
	// Seasons holds the recent rises, from which those that repeat are worked out.
	Seasons string `json:"seasons,omitempty"`
}

// PerForecast has a figure for each kind of forecast.
type PerForecast [kinds]float32

// Times returns the summary of a share of the load.
func (s Summary) Times(share float64) Summary {
	s.Level, s.Rise, s.Peak, s.Record = s.Level*share, s.Rise*share, s.Peak*share, s.Record*share
	for kind := range s.Means {
		s.Means[kind] *= float32(share)
	}
	s.Seasons = season.Times(s.Seasons, share)
	return s
}

func (l *Learner) summarize(rise float64, now time.Time) Summary {
	s := Summary{
		Level: l.level() + l.last.Slowed, Rise: max(rise, 0), Peak: l.peak.most, StartupSeconds: l.startup.Seconds(), Queues: l.queues, Seasons: l.seasons.Text(),
		Margin: l.correction(), FeedbackSeconds: l.evidence.time, Record: l.record.most, Spreads: l.plan.spreads,
	}
	for kind, sum := range l.evidence.loads {
		s.Means[kind] = float32(sum / max(l.evidence.time, 1))
	}
	if l.asleep() {
		s.Peak = 0
	}
	if !l.last.NoneEnded() {
		s.ServiceSeconds = l.last.Duration
	}
	if now.Before(l.prior.Expires) && (l.prior.Rise > s.Rise || l.prior.Peak > s.Peak) {
		s.Rise, s.Peak, s.Expires = max(s.Rise, l.prior.Rise), max(s.Peak, l.prior.Peak), l.prior.Expires
	}
	return s
}
