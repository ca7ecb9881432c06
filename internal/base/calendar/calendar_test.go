package calendar

import (
	"math/rand/v2"
	"testing"
	"time"
)

func times(t *testing.T, expression, name string) Times {
	t.Helper()
	zone, err := Zone(name)
	if err != nil {
		t.Fatal(err)
	}
	times, err := Parse(expression, zone)
	if err != nil {
		t.Fatal(err)
	}
	return times
}

func TestNext(t *testing.T) {
	for name, c := range map[string]struct {
		expression, zone string
		// in holds a time, and those that follow it, in UTC.
		in []string
	}{
		"no zone is UTC":               {"0 9 * * 1-5", "", []string{"2026-03-06 09:00", "2026-03-09 09:00"}},
		"summer time begins":           {"0 9 * * *", "Europe/Berlin", []string{"2026-03-28 00:00", "2026-03-28 08:00", "2026-03-29 07:00"}},
		"and ends":                     {"0 9 * * *", "America/New_York", []string{"2026-10-31 00:00", "2026-10-31 13:00", "2026-11-01 14:00"}},
		"a time that is skipped":       {"30 2 * * *", "Europe/Berlin", []string{"2026-03-28 01:30", "2026-03-29 01:00", "2026-03-30 00:30"}},
		"a time that comes twice":      {"30 2 * * *", "Europe/Berlin", []string{"2026-10-24 00:30", "2026-10-25 00:30", "2026-10-25 01:30", "2026-10-26 01:30"}},
		"a midnight that is skipped":   {"0 0 * * *", "America/Santiago", []string{"2026-09-05 04:00", "2026-09-06 04:00", "2026-09-07 03:00"}},
		"a change of half an hour":     {"0 9 * * *", "Australia/Lord_Howe", []string{"2026-10-02 22:30", "2026-10-03 22:00"}},
		"a day that is skipped":        {"0 9 31 12 *", "Pacific/Apia", []string{"2011-12-01 00:00", "2011-12-30 19:00"}},
		"the last day of a leap year":  {"0 9 2 1 *", "Europe/Berlin", []string{"2040-12-31 12:00", "2041-01-02 08:00"}},
		"several changes before it is": {"0 9 29 2 *", "Europe/Berlin", []string{"2026-07-01 00:00", "2028-02-29 08:00"}},
	} {
		at, _ := time.Parse("2006-01-02 15:04", c.in[0])
		for _, want := range c.in[1:] {
			if at = times(t, c.expression, c.zone).Next(at); at.Format("2006-01-02 15:04") != want {
				t.Errorf("%s: got %v, want %s", name, at, want)
			}
		}
	}
}

func TestEveryDayHasItsTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, zone := range []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Africa/Casablanca"} {
		for _, expression := range []string{"0 0 * * *", "15 2 * * *", "59 23 * * *"} {
			daily, at := times(t, expression, zone), time.Unix(1.7e9+random.Int64N(6e8), random.Int64N(1e9))
			for range 800 {
				next := daily.Next(at)
				if !next.After(at) || next.Sub(at) > 25*time.Hour {
					t.Fatalf("%s in %s: after %v comes %v", expression, zone, at.UTC(), next)
				}
				at = next
			}
		}
	}
}
