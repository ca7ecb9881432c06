package season

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const day, week = 24 * time.Hour, 7 * 24 * time.Hour

var monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// observe feeds a load of 10, and of 60 while it rises, and returns when it ends.
func observe(h *History, from time.Time, length time.Duration, rises func(since time.Duration) bool) time.Time {
	for since := time.Duration(0); since < length; since += time.Second {
		load := 10.0
		if rises(since) {
			load = 60
		}
		h.Observe(load, from.Add(since))
	}
	return from.Add(length)
}

// every rises in the middle of each period.
func every(period, length time.Duration) func(time.Duration) bool {
	return func(since time.Duration) bool { return since%period >= period/2 && since%period < period/2+length }
}

func TestLearnsAPeriodAndKeepsItThroughARestart(t *testing.T) {
	for _, c := range []struct {
		period, length time.Duration
		rounds         time.Duration
	}{
		{7 * time.Minute, time.Minute, 5}, {50 * time.Minute, 2 * time.Minute, 5}, {time.Hour, 2 * time.Minute, 5}, {day, 10 * time.Minute, 2}, {week, 10 * time.Minute, 2},
	} {
		var learned History
		now := observe(&learned, monday, c.rounds*c.period, every(c.period, c.length))
		restarted := Parse(learned.Text())
		for _, h := range []*History{&learned, &restarted} {
			h.Advance(now)
			due := now.Add(c.period / 2)
			seasons := h.Seasons(now)
			if len(seasons) == 0 || seasons[0].Period != c.period || !seasons[0].Next.Equal(due) || seasons[0].Rise < 45 || seasons[0].Rise > 55 {
				t.Errorf("every %v: the seasons are %v, want a rise of 50 at %v", c.period, seasons, due)
			}
			if early, inTime := h.Ahead(due.Add(-2*time.Minute), time.Minute), h.Ahead(due.Add(-time.Minute), time.Minute); early > 0 || inTime < 45 {
				t.Errorf("every %v: it expects %v two start-ups before the rise, and %v one before", c.period, early, inTime)
			}
		}
	}
}

func TestChanceIsSeldomTakenForASeason(t *testing.T) {
	const length = 10 * day
	for _, meanGap := range []time.Duration{5 * time.Minute, 20 * time.Minute, 2 * time.Hour} {
		random, next, used := rand.New(rand.NewPCG(1, 0)), time.Duration(0), 0.0
		var h History
		observe(&h, monday, length, func(since time.Duration) bool {
			if since >= next+30*time.Second {
				next = since + time.Duration(random.ExpFloat64()*float64(meanGap))
			}
			if h.Any() {
				used++
			}
			return since >= next
		})
		if share := used / length.Seconds(); share > 0.1 {
			t.Errorf("bursts %v apart on average: a season is in use for %.0f%% of the time", meanGap, 100*share)
		}
	}
}

func TestASeasonThatEndsIsGivenUp(t *testing.T) {
	for period, within := range map[time.Duration]time.Duration{7 * time.Minute: time.Hour, time.Hour: 5 * time.Hour, day: 2 * day} {
		var h History
		now := observe(&h, monday, 10*period, every(period, time.Minute))
		if !h.Any() {
			t.Fatalf("every %v: no season", period)
		}
		if now = observe(&h, now, within, every(period, 0)); h.Ahead(now, period) > 0 {
			t.Errorf("every %v: %v after the last rise it still has %v", period, within, h.Seasons(now))
		}
	}
}

func TestSteadyLoadStoresNothing(t *testing.T) {
	var h History
	if observe(&h, monday, 2*time.Hour, every(time.Hour, 0)); h.Text() != "" {
		t.Error(h.Text())
	}
}

func TestTheLongestTextIsWithinItsBound(t *testing.T) {
	var h History
	for i, s := range scales {
		h.scales[i].track = track{1 << 39, strings.Repeat("\xff", int(s.bins))}
	}
	if parsed := Parse(h.Text()); len(h.Text()) > LongestText || parsed.Text() != h.Text() {
		t.Errorf("%d bytes, of which %d come back", len(h.Text()), len(parsed.Text()))
	}
}

func TestAShareOfTheLoadHasAShareOfTheRise(t *testing.T) {
	var h History
	now := observe(&h, monday, 5*time.Hour, every(time.Hour, time.Minute))
	fifth := Parse(Times(h.Text(), 0.2))
	if fifth.Advance(now); fifth.Ahead(now, time.Hour) < 9 || fifth.Ahead(now, time.Hour) > 11 {
		t.Errorf("a fifth of 50 is %v", fifth.Ahead(now, time.Hour))
	}
}

// A tenant can write the text.
func FuzzParse(f *testing.F) {
	var h History
	now := observe(&h, monday, time.Hour, every(7*time.Minute, time.Minute))
	for _, text := range []string{h.Text(), "", "0:AA,1099511627775:/w,,,,1:AQ", "177240960:////,29540160:AAAA"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h := Parse(text)
		h.Observe(100, observe(&h, now, 2*time.Minute, every(time.Minute, 10*time.Second)))
		h.Seasons(now)
		again := Parse(h.Text())
		if rise := h.Ahead(now, day); len(h.Text()) > LongestText || again.Text() != h.Text() || !(rise >= 0 && rise < 1e7) {
			t.Errorf("%q became %q, with a rise of %v", text, h.Text(), rise)
		}
	})
}
