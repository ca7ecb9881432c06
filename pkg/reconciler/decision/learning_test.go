package decision

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/headroom/headroom/internal/base/season"
	"github.com/headroom/headroom/internal/knative/state"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
)

func TestLearningIsWrittenEveryFiveMinutesAtMost(t *testing.T) {
	stored := decide.State{Learned: auto.Summary{Level: 5, Peak: 10, Seasons: "1:AQ"}}
	season, burst := decide.State{Learned: auto.Summary{Level: 5, Peak: 10, Seasons: "1:AQE"}}, decide.State{Learned: auto.Summary{Level: 5, Peak: 50}}
	for name, c := range map[string]struct {
		latest  decide.State
		watched bool
		want    time.Duration
	}{
		"a season":                               {latest: season, want: 4 * time.Minute},
		"a burst":                                {latest: burst, want: 4 * time.Minute},
		"a burst that a successor is to inherit": {latest: burst, watched: true},
		"a move":                                 {latest: decide.State{Learned: season.Learned, Plan: inherit.Plan{Phase: inherit.Growing}}},
		"auto is turned off":                     {},
	} {
		synctest.Test(t, func(t *testing.T) {
			var m memory
			m.learning.start(learningPeriod)
			time.Sleep(time.Minute)
			if got := m.untilLearningIsDue(stored, c.latest, c.watched); got != c.want {
				t.Errorf("%s is put off for %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestLearningTakes8KiBAtMost(t *testing.T) {
	const long = 1.0 / 30000
	each := auto.PerForecast{long, long, long, long, long, long}
	text, err := state.Stored.Format(decide.State{Learned: auto.Summary{
		Level: long, Rise: long, Peak: long, ServiceSeconds: long, StartupSeconds: long, Expires: time.Now(),
		Means: each, Spreads: each, Margin: long, FeedbackSeconds: long, Record: long, Queues: 256, Seasons: strings.Repeat("/", season.LongestText),
	}})
	if err != nil || len(text) > 8<<10 {
		t.Errorf("%d bytes: %v", len(text), err)
	}
}
