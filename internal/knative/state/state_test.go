package state

import (
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Each text is what a release has stored. Every later one must read it whole.
func TestStoredFormats(t *testing.T) {
	const load = `{"pods":6,"concurrency":4.2,"rps":3.9,"inFlight":4,"arrivals":3.9}`
	roundTrip(t, Load, `{"version":1,"value":`+load+`}`)
	roundTrip(t, Stored, `{"version":1,"value":{"plan":{"phase":"Holding","since":"2026-01-01T12:00:00Z",`+
		`"claims":{"app":{"load":`+load+`,"share":0.5,"from":["app-00001"]}},"own":{"pods":1},"measuredAt":"2026-01-01T11:59:00Z","guessed":true,`+
		`"startupNanoseconds":5000000000,"arrivedAt":"2026-01-01T12:00:01Z","shortfall":"no room"},`+
		`"learned":{"level":4,"rise":2,"peak":7,"serviceSeconds":1.1,"startupSeconds":5,"expires":"2026-01-01T12:30:00Z"}}}`)
	roundTrip(t, Stored, `{"version":1,"value":{"learned":{"level":4,"rise":2,"peak":7,"serviceSeconds":1.1,"startupSeconds":5,`+
		`"margin":1.5,"feedbackSeconds":7200,"record":9,"queues":2,"seasons":"177240960:TAAATA,29540160:TA,,"}}}`)
	roundTrip(t, Stored, `{"version":1,"value":{"profile":{"arrivals":0.5,"usualNanoseconds":2000000000,"longestNanoseconds":9000000000,"startupNanoseconds":5000000000}}}`)
}

func TestAForgedProfileIsBounded(t *testing.T) {
	got, _ := Stored.Read(map[string]string{Stored.Key: `{"version":1,"value":{"profile":` +
		`{"arrivals":1e300,"usualNanoseconds":-1,"longestNanoseconds":9000000000000000000,"startupNanoseconds":9000000000000000000}}}`})
	if want := (signals.Profile{Arrivals: 1e7, Longest: 7 * 24 * time.Hour, Startup: 24 * time.Hour}); got.Profile != want {
		t.Errorf("it was read as %+v", got.Profile)
	}
}

func TestADurationTooShortToDivideByIsUnknown(t *testing.T) {
	got, _ := Stored.Read(map[string]string{Stored.Key: `{"version":1,"value":{"learned":{"level":4,"serviceSeconds":1e-320}}}`})
	if got.Learned.Level != 4 || got.Learned.ServiceSeconds != 0 {
		t.Errorf("it was read as %+v", got.Learned)
	}
}

func roundTrip[T any](t *testing.T, a Annotation[T], text string) {
	t.Helper()
	value, ok := a.Read(map[string]string{a.Key: text})
	if again, err := a.Format(value); !ok || err != nil || again != text {
		t.Errorf("%s\ncame back as\n%s (%v, %v)", text, again, ok, err)
	}
}

func TestUnreadableIsAbsent(t *testing.T) {
	for _, text := range []string{"", "{", `{"value":{"pods":6}}`, `{"version":2,"value":{"pods":6}}`, `{"version":1,"value":{"pods":"six"}}`} {
		if load, ok := Load.Read(map[string]string{Load.Key: text}); ok || load.Pods != 0 {
			t.Errorf("%q was read as %+v", text, load)
		}
	}
}
