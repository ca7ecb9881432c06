package scenario

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	app    = "shop/app"
	second = time.Second
)

// outcome is a rollout that goes well: v2 has the traffic and 3 pods from 10 s on.
func outcome() *Outcome {
	serving := State{Asked: 3, Percent: 100, Ready: "True", Explanation: Explanation{Demand: 3, Total: 3}}
	return &Outcome{End: 1000 * second, Services: map[string]*History{app: {
		Requests: make([]Result, 200), Writes: []time.Duration{10 * second},
		Revisions: []*Timeline{
			{Moments: []Moment{{-time.Minute, serving}, {10 * second, State{Ready: "True"}}}},
			{Moments: []Moment{{0, State{Asked: 1, Ready: "Unknown"}}, {10 * second, serving}}},
		},
	}}}
}

func TestEachCheckFailsForItsOwnReason(t *testing.T) {
	v2 := func(o *Outcome) *Timeline { return o.Services[app].Revisions[1] }
	then := func(o *Outcome, at time.Duration, change func(*State)) Moment {
		m := Moment{at, v2(o).At(Never)}
		change(&m.State)
		v2(o).Moments = append(v2(o).Moments, m)
		return m
	}
	buffered := func(s *State) { s.Asked, s.Total, s.Reasons = 5, 5, "scale-buffer" }
	wait := func(o *Outcome, requests int) {
		copy(o.Services[app].Requests, slices.Repeat([]Result{{Waited: second}}, requests))
	}
	write := func(o *Outcome, times int) {
		o.Services[app].Writes = slices.Repeat([]time.Duration{990 * second}, times)
	}
	off := Settings{"inherit-scale": "false"}
	// Two start-ups of 8 s and the timeout.
	const due = (10 + 2*8 + 60) * second
	for name, c := range map[string]struct {
		settings Settings
		change   func(t *Trial)
		want     Check
	}{
		"the same":      {change: func(*Trial) {}},
		"the same, off": {settings: off, change: func(*Trial) {}},

		"routed in time": {change: func(t *Trial) { v2(t.Headroom).Moments[1].At = due }},
		"routed late":    {change: func(t *Trial) { v2(t.Headroom).Moments[1].At = due + second }, want: Routed},
		"skipped, as stock moves on": {change: func(t *Trial) {
			v2(t.Headroom).Moments[1].Percent = 0
			then(t.Stock, 20*second, func(s *State) { s.Percent = 0 })
		}},
		"failed": {change: func(t *Trial) { then(t.Headroom, 500*second, func(s *State) { s.Ready = "False" }) }, want: Routed},

		"one more fails":       {change: func(t *Trial) { t.Headroom.Services[app].Requests[0].Failed = true }, want: NoHarm},
		"1% more wait":         {change: func(t *Trial) { wait(t.Headroom, 2) }},
		"above 1% more wait":   {change: func(t *Trial) { wait(t.Headroom, 3) }, want: NoHarm},
		"by the user's choice": {settings: Settings{"scale-buffer": "auto", "scale-buffer-wait-percentage": "5"}, change: func(t *Trial) { wait(t.Headroom, 10) }},

		"a spare pod is refused":  {change: func(t *Trial) { v2(t.Headroom).Refusals = []Moment{then(t.Headroom, 20*second, buffered)} }, want: NoRefusals},
		"a needed pod is refused": {change: func(t *Trial) { v2(t.Headroom).Refusals = v2(t.Headroom).Moments[1:] }},

		"writes go on":       {change: func(t *Trial) { write(t.Headroom, 1) }, want: Settles},
		"as on stock":        {change: func(t *Trial) { write(t.Headroom, 20); write(t.Stock, 10) }},
		"far more than that": {change: func(t *Trial) { write(t.Headroom, 700); write(t.Stock, 10) }, want: Settles},
		"leftovers":          {change: func(t *Trial) { t.Headroom.Leftovers = []string{"a scraper"} }, want: Settles},

		"pods with a reason":    {change: func(t *Trial) { then(t.Headroom, 20*second, buffered) }},
		"pods beyond the total": {change: func(t *Trial) { then(t.Headroom, 20*second, func(s *State) { s.Asked = 5 }) }, want: AccountedFor},
		"a total with no reason": {
			change: func(t *Trial) { then(t.Headroom, 20*second, func(s *State) { s.Asked, s.Total = 5, 5 }) }, want: AccountedFor,
		},
		"explain is silent": {
			change: func(t *Trial) {
				then(t.Headroom, 20*second, func(s *State) { s.Asked, s.Explanation = 5, Explanation{} })
			}, want: AccountedFor,
		},
		"a move without end": {change: func(t *Trial) { v2(t.Headroom).Moments[1].Moving = true }, want: AccountedFor},

		"off, and a second late": {settings: off, change: func(t *Trial) { v2(t.Headroom).Moments[1].At += second }, want: OffIsOff},
		"off, and smaller":       {settings: off, change: func(t *Trial) { then(t.Headroom, 20*second, func(s *State) { s.Asked = 2 }) }, want: OffIsOff},
		"off, and slow to wake": {settings: off, want: OffIsOff, change: func(t *Trial) {
			for o, at := range map[*Outcome]time.Duration{t.Stock: 100 * second, t.Headroom: 102 * second} {
				then(o, 20*second, func(s *State) { s.Asked = 0 })
				then(o, at, func(s *State) { s.Asked = 1 })
			}
		}},
		"off, and moving": {settings: off, change: func(t *Trial) { v2(t.Headroom).Moments[0].Moving = true }, want: OffIsOff},

		"undisturbed": {change: func(t *Trial) { t.Undisturbed = outcome() }},
		"slowed":      {change: func(t *Trial) { t.Undisturbed = outcome(); v2(t.Headroom).Moments[1].At += second }, want: Contained},
	} {
		trial := Trial{Stock: outcome(), Headroom: outcome(), Scenario: Scenario{
			Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: c.settings}}}, Story: []Event{{0, Deploy{On: app}}},
		}}
		c.change(&trial)
		var got []string
		for _, v := range trial.Violations() {
			got = append(got, string(v.Check))
		}
		if strings.Join(got, ", ") != string(c.want) {
			t.Errorf("%s: got %v, want %q", name, trial.Violations(), c.want)
		}
	}
}

func TestShrinkKeepsOnlyWhatFails(t *testing.T) {
	crashesInAQuota := func(s Scenario) bool {
		return len(s.Cluster.Quotas) > 0 && slices.ContainsFunc(s.Story, func(e Event) bool {
			deploy, ok := e.Action.(Deploy)
			return ok && deploy.With.Flaw == Crashes
		})
	}
	shrunk := 0
	for seed := range uint64(500) {
		s := Generate(seed)
		if !crashesInAQuota(s) {
			continue
		}
		shrunk++
		small := Shrink(s, crashesInAQuota)
		if !crashesInAQuota(small) || len(small.Services) != 1 || len(small.Story) != 1 || len(small.Services[0].Settings) > 0 || small.Cluster.Activators > 1 {
			t.Errorf("seed %d shrinks to:\n%v", seed, small)
		}
		if !reflect.DeepEqual(s, Generate(seed)) {
			t.Errorf("seed %d was changed by shrinking, or is not always the same", seed)
		}
	}
	if shrunk == 0 {
		t.Error("nothing was shrunk")
	}
}

func TestTheFirstSeedsHaveSomeOfEverything(t *testing.T) {
	var stories strings.Builder
	for seed := range uint64(200) {
		stories.WriteString(Generate(seed + 1).String())
	}
	for _, part := range []string{
		"4 activators", "3 autoscalers", "GPUs", "a quota", "behind", "at random", "no load", "rollout-duration", "hostile", "timeout", "more,",
		string(NeverStarts), string(Crashes), string(LaterPodsCrash), string(FirstPodFlaps), "100% to v1", "hangs", "killed", "is down", "loses its Lease", "metrics stop",
		"scale-buffer auto", "inherit-scale false", "concurrency 0",
	} {
		if !strings.Contains(stories.String(), part) {
			t.Errorf("no story has %q", part)
		}
	}
}

func TestArrivalsFollowTheStory(t *testing.T) {
	service := Service{Name: app, Load: Load{PerSecond: 1, Work: second}}
	s := Scenario{Story: []Event{
		{2500 * time.Millisecond, SetLoad{app, Load{}}}, {4 * second, SetLoad{"other/app", Load{PerSecond: 9}}},
		{10 * second, SetLoad{app, Load{PerSecond: 0.5}}}, {15 * second, SetLoad{app, Load{}}},
	}}
	next := s.Arrivals(service, -second)
	for _, want := range []time.Duration{0, second, 2 * second, 12 * second, 14 * second, Never} {
		if got := next().At; got != want {
			t.Fatalf("a request comes at %v, want %v", got, want)
		}
	}
}
