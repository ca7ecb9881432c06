package scenario

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	app    = "shop/app"
	second = time.Second
)

// outcome is a rollout that goes well: v2 has the traffic and 3 pods from 10 s on. A request comes every half second.
func outcome() *Outcome {
	serving := State{Asked: 3, Pods: 3, Placed: 3, Percent: 100, Ready: "True", Explanation: Explanation{Demand: 3, Total: 3}}
	requests := make([]Result, 400)
	for i := range requests {
		requests[i] = Result{At: time.Duration(i) * second / 2, InFlight: 20}
	}
	return &Outcome{End: 1000 * second, Services: map[string]*History{app: {
		Requests: requests, Writes: []time.Duration{10 * second},
		Revisions: []*Timeline{
			{Moments: []Moment{{-time.Minute, serving}, {10 * second, State{Ready: "True"}}}},
			{Moments: []Moment{{0, State{Asked: 1, Pods: 1, Placed: 1, Ready: "Unknown"}}, {10 * second, serving}}},
		},
	}}}
}

func version(o *Outcome, n int) *Timeline { return o.Services[app].Revisions[n-1] }

// then changes v2 from a time on.
func then(o *Outcome, at time.Duration, changes ...func(*State)) Moment {
	m := Moment{at, version(o, 2).At(Never)}
	for _, change := range changes {
		change(&m.State)
	}
	version(o, 2).Moments = append(version(o, 2).Moments, m)
	return m
}

func size(pods int32) func(*State) {
	return func(s *State) { s.Asked, s.Pods, s.Placed, s.Total, s.Reasons = pods, pods, pods, pods, "a reason" }
}

// wait makes so many requests wait, from 100 s on.
func wait(o *Outcome, requests int, each time.Duration) []Result {
	waiting := o.Services[app].Requests[200:][:requests]
	for i := range waiting {
		waiting[i].Waited = each
	}
	return waiting
}

// lackAPlace has a needed pod wait for its place from 100 s on.
func lackAPlace(o *Outcome, while time.Duration) {
	then(o, 100*second, func(s *State) { s.Placed = 2 })
	then(o, 100*second+while, func(s *State) { s.Placed = 3 })
}

// routeAt has v2 take the traffic later.
func routeAt(o *Outcome, at time.Duration) {
	version(o, 1).Moments[1].At, version(o, 2).Moments[1].At = at, at
}

// Two start-ups of 8 s and the timeout.
const due = (10 + 2*8 + 60) * second

type judged struct {
	settings Settings
	change   func(t *Trial)
	want     Check
}

func judge(t *testing.T, cases map[string]judged) {
	for name, c := range cases {
		trial := Trial{Stock: outcome(), Headroom: outcome(), Scenario: Scenario{
			Services: []Service{{Name: app, Template: Template{Startup: 5 * second, Settings: c.settings}, Load: Load{PerSecond: 2, Work: second}}},
			Story:    []Event{{0, Deploy{On: app}}}, Length: 200 * second,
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

func TestRouted(t *testing.T) {
	rollBack := func(o *Outcome, at time.Duration) {
		version(o, 1).Moments = append(version(o, 1).Moments, Moment{at, version(o, 1).At(0)})
		then(o, at, func(s *State) { *s = State{Ready: "True"} })
	}
	late := func(warning string, flaw Flaw) func(*Trial) {
		return func(t *Trial) {
			routeAt(t.Headroom, due+second)
			version(t.Headroom, 2).Moments[0].Warnings, t.Story[0].Action = warning, Deploy{On: app, With: Template{Flaw: flaw}}
		}
	}
	rolledBack := func(at time.Duration) func(*Trial) {
		return func(t *Trial) {
			t.Story = append(t.Story, Event{150 * second, Split{app, map[int]int{1: 100}}})
			rollBack(t.Stock, 150*second)
			rollBack(t.Headroom, at)
		}
	}
	judge(t, map[string]judged{
		"the same":                     {change: func(*Trial) {}},
		"in time":                      {change: func(t *Trial) { routeAt(t.Headroom, due) }},
		"late":                         {change: late("", ""), want: Routed},
		"late with a Warning":          {change: late("InheritanceLimited", ""), want: Routed},
		"late and broken":              {change: late("", LaterPodsCrash), want: Routed},
		"late, broken, with a Warning": {change: late("InheritanceLimited", LaterPodsCrash)},
		"late, as pods keep coming": {change: func(t *Trial) {
			routeAt(t.Headroom, due+20*second)
			v := version(t.Headroom, 2)
			v.Moments = slices.Insert(v.Moments, 1, Moment{30 * second, State{Asked: 1, ReadyPods: 1, Pods: 1, Placed: 1, Ready: "Unknown"}})
		}},
		"stopped for no reason":       {change: late("RolloutStopped", ""), want: Routed},
		"a panic of the controller":   {change: func(t *Trial) { t.Headroom.ControllerPanic = "oops" }, want: NoHarm},
		"a panic that stock has, too": {change: func(t *Trial) { t.Headroom.ControllerPanic, t.Stock.ControllerPanic = "oops", "oops" }},
		"a rollback in time":          {change: rolledBack(155 * second)},
		"a late rollback":             {change: rolledBack(170 * second), want: Routed},
		"only a first step": {want: Routed, change: func(t *Trial) {
			t.Services[0].RolloutDuration = 20 * second
			version(t.Stock, 2).Moments[1].Percent, version(t.Headroom, 2).Moments[1].Percent = 1, 1
			then(t.Stock, 30*second, func(s *State) { s.Percent = 100 })
		}},
		"skipped, as stock moves on": {change: func(t *Trial) {
			version(t.Headroom, 2).Moments[1].Percent = 0
			then(t.Stock, 20*second, func(s *State) { s.Percent = 0 })
		}},
		"failed": {change: func(t *Trial) { then(t.Headroom, 500*second, func(s *State) { s.Ready = "False" }) }, want: Routed},
	})
}

func TestNoHarmAllowsJustTheCostsOfThePromise(t *testing.T) {
	auto := Settings{"scale-buffer": "auto", "scale-buffer-wait-percentage": "5"}
	patient := Settings{"scale-buffer": "auto", "scale-buffer-wait-time": "2s"}
	placeComes := func(after, waiting time.Duration) func(*Trial) {
		return func(t *Trial) { lackAPlace(t.Headroom, after); wait(t.Headroom, 10, waiting) }
	}
	clears := func(later time.Duration) func(*Trial) {
		return func(t *Trial) { wait(t.Stock, 10, 5*second); wait(t.Headroom, 10, 5*second+later) }
	}
	stockHas := func(pods int32) func(*Trial) {
		return func(t *Trial) { then(t.Stock, 50*second, size(pods)); wait(t.Headroom, 10, 8*second) }
	}
	hangs := func(failsAt int) func(*Trial) {
		return func(t *Trial) {
			t.Story = append(t.Story, Event{20 * second, Hang{app, 1}})
			routeAt(t.Headroom, time.Minute)
			t.Headroom.Services[app].Requests[2*failsAt].Failed = true
		}
	}
	job := func(later time.Duration) func(*Trial) {
		return func(t *Trial) {
			t.Story = append(t.Story, Event{0, Job{Pods: 1}})
			t.Stock.JobWaits, t.Headroom.JobWaits = []time.Duration{second}, []time.Duration{second + later}
		}
	}
	judge(t, map[string]judged{
		"one more fails":                {change: func(t *Trial) { t.Headroom.Services[app].Requests[0].Failed = true }, want: NoHarm},
		"one more waits":                {change: func(t *Trial) { wait(t.Headroom, 1, second) }, want: NoHarm},
		"fewer wait, but longer":        {change: func(t *Trial) { wait(t.Stock, 10, second); wait(t.Headroom, 1, 20*second) }, want: NoHarm},
		"one waits that fails on stock": {change: func(t *Trial) { wait(t.Stock, 1, 0)[0].Failed = true; wait(t.Headroom, 1, 20*second) }},
		"the story kills one":           {change: func(t *Trial) { t.Headroom.Services[app].Requests[0] = Result{Failed: true, Killed: true} }},
		"a new Service's place comes late": {change: func(t *Trial) {
			lackAPlace(t.Headroom, 10*second)
			wait(t.Headroom, 1, 0)[0] = Result{At: 105 * second, Failed: true}
		}},
		"a place comes after a release":       {change: placeComes(10*second, 10*second)},
		"it comes later":                      {change: placeComes(11*second, 5*second), want: NoHarm},
		"requests wait longer than that":      {change: placeComes(10*second, 11*second), want: NoHarm},
		"the user keeps the room":             {settings: Settings{"scale-buffer-yield": "false"}, change: placeComes(90*second, 90*second)},
		"a queue clears a tenth later":        {change: clears(800 * time.Millisecond)},
		"it clears later":                     {change: clears(second), want: NoHarm},
		"stock has overshot":                  {change: stockHas(7)},
		"it has only twice the pods":          {change: stockHas(6), want: NoHarm},
		"a hang is not yet seen":              {change: hangs(25)},
		"it should have been":                 {change: hangs(40), want: NoHarm},
		"auto's share waits":                  {settings: auto, change: func(t *Trial) { wait(t.Headroom, 20, second) }},
		"more do":                             {settings: auto, change: func(t *Trial) { wait(t.Headroom, 21, second) }, want: NoHarm},
		"all wait as long as auto lets them":  {settings: patient, change: func(t *Trial) { wait(t.Headroom, 100, 2*second) }},
		"all wait longer than auto lets them": {settings: patient, change: func(t *Trial) { wait(t.Headroom, 100, 3*second) }, want: NoHarm},
		"a Job waits for a release":           {change: job(10 * second)},
		"it waits for longer":                 {change: job(11 * second), want: NoHarm},
		"fibers fail beyond their demand's": {settings: Settings{"fiber-template": Zygote}, want: NoHarm, change: func(t *Trial) {
			t.OnDemand = outcome()
			t.Stock.Services[app].Requests[0].Failed, t.Headroom.Services[app].Requests[0].Failed = true, true
		}},
	})
}

func TestCost(t *testing.T) {
	has := func(pods int32) func(*Trial) { return func(t *Trial) { then(t.Headroom, 20*second, size(pods)) } }
	placedSooner := func(lingers time.Duration) func(*Trial) {
		return func(t *Trial) {
			then(t.Stock, 300*second, func(s *State) { s.Asked = 50 })
			then(t.Stock, 310*second, size(3))
			then(t.Headroom, 300*second, size(50))
			then(t.Headroom, 310*second, size(3), func(s *State) { s.Pods = 50 })
			then(t.Headroom, 310*second+lingers, size(3))
		}
	}
	judge(t, map[string]judged{
		"a pod that nothing asks for":     {change: has(4), want: Cost},
		"a buffer":                        {settings: Settings{"scale-buffer": "2"}, change: has(5)},
		"more than a buffer":              {settings: Settings{"scale-buffer": "2"}, change: has(7), want: Cost},
		"a floor":                         {settings: Settings{"service-min-scale": "9"}, change: has(9)},
		"a window that has closed":        {settings: Settings{"scale-schedule": `[{start: "2 0 * * *", duration: 1m, min-scale: 9}]`}, change: has(9), want: Cost},
		"auto":                            {settings: Settings{"scale-buffer": "auto"}, change: has(7)},
		"twice auto's buffer":             {settings: Settings{"scale-buffer": "auto"}, change: has(12), want: Cost},
		"the drain of pods sooner placed": {change: placedSooner(drain)},
		"those pods stay":                 {change: placedSooner(3 * drain), want: Cost},
		"a fleet for the move": {change: func(t *Trial) {
			version(t.Headroom, 1).Moments[1].At = 100 * second
			version(t.Headroom, 1).Moments[0].Percent = 0
		}},
		"an old Revision keeps a pod, within all allowances": {settings: Settings{"scale-buffer": "5"}, want: Cost, change: func(t *Trial) {
			has(8)(t)
			version(t.Headroom, 1).Moments[1].Asked = 1
		}},
		"it is kept warm": {settings: Settings{"warm-for-percentage": "10"}, change: func(t *Trial) { size(1)(&version(t.Headroom, 1).Moments[1].State) }},
		"an old Revision keeps its buffer": {settings: Settings{"scale-buffer": "2"}, want: Cost, change: func(t *Trial) {
			has(5)(t)
			size(2)(&version(t.Headroom, 1).Moments[1].State)
		}},
	})
}

func TestBenefit(t *testing.T) {
	bothWait := func(t *Trial) { wait(t.Stock, 5, second); wait(t.Headroom, 5, second); t.Unmoved = outcome() }
	burst := func(inFlight int) func(*Trial) {
		return func(t *Trial) {
			t.Story[0].At = 150 * second
			then(t.Headroom, 990*second, size(5))
			wait(t.Stock, 1, second)
			wait(t.Headroom, 1, second)[0].InFlight = inFlight
		}
	}
	judge(t, map[string]judged{
		"a rollout makes requests wait": {change: bothWait, want: Benefit},
		"they wait without it too":      {change: func(t *Trial) { bothWait(t); wait(t.Unmoved, 5, second) }},
		"metrics were lost":             {change: func(t *Trial) { bothWait(t); t.Story = append(t.Story, Event{second, LoseMetrics{second}}) }},
		"a burst within the buffer":     {settings: Settings{"scale-buffer": "2"}, change: burst(4), want: Benefit},
		"a burst beyond it":             {settings: Settings{"scale-buffer": "2"}, change: burst(6)},
		"a busy pod goes":               {change: func(t *Trial) { t.Headroom.Services[app].BusyRemovals = []time.Duration{time.Minute} }, want: Benefit},
		"a successor is too small":      {change: func(t *Trial) { size(2)(&version(t.Headroom, 2).Moments[1].State) }, want: Benefit},
		"a floor is missing at the end": {settings: Settings{"service-min-scale": "4"}, change: func(*Trial) {}, want: Benefit},
	})
}

func TestTheChecksOfSizesAndWrites(t *testing.T) {
	write := func(o *Outcome, times int) {
		o.Services[app].Writes = slices.Repeat([]time.Duration{990 * second}, times)
	}
	asks := func(pods int32, while time.Duration) func(*Trial) {
		return func(t *Trial) {
			then(t.Headroom, 20*second, func(s *State) { s.Asked = pods })
			then(t.Headroom, 20*second+while, func(s *State) { s.Asked = 3 })
		}
	}
	refused := func(changes ...func(*State)) func(*Trial) {
		return func(t *Trial) {
			version(t.Headroom, 2).Refusals = []Moment{then(t.Headroom, 20*second, changes...)}
			then(t.Headroom, 21*second, size(3))
		}
	}
	off := Settings{"inherit-scale": "false"}
	judge(t, map[string]judged{
		"a spare pod is refused":         {change: refused(size(5)), want: NoRefusals},
		"Headroom alone calls it needed": {change: refused(size(5), func(s *State) { s.Demand = 5 }), want: NoRefusals},
		"a needed pod is refused":        {change: refused()},

		"stock's pod still starts": {change: func(t *Trial) { write(t.Headroom, 1); t.Stock.Services[app].StillStarting = true }},
		"writes go on":             {change: func(t *Trial) { write(t.Headroom, 1) }, want: Settles},
		"as on stock":              {change: func(t *Trial) { write(t.Headroom, 20); write(t.Stock, 10) }},
		"far more than that":       {change: func(t *Trial) { write(t.Headroom, 700); write(t.Stock, 10) }, want: Settles},
		"leftovers":                {change: func(t *Trial) { t.Headroom.Leftovers = []string{"a scraper"} }, want: Settles},

		"explain is behind":         {change: asks(5, 14*second)},
		"more pods than explain's":  {change: asks(5, 16*second), want: True},
		"fewer pods than explain's": {change: asks(2, 16*second), want: True},
		"there is nobody to ask": {change: func(t *Trial) {
			then(t.Headroom, 20*second, func(s *State) { s.Explanation = Explanation{Leaderless: true} })
		}},
		"explain is silent": {change: func(t *Trial) {
			then(t.Headroom, 20*second, func(s *State) { s.Answer, s.Explanation = 3, Explanation{} })
		}, want: True},
		"a total with no reason": {change: func(t *Trial) { then(t.Headroom, 20*second, func(s *State) { s.Demand = 1 }) }, want: AccountedFor},
		"a move without end":     {change: func(t *Trial) { version(t.Headroom, 2).Moments[1].Moving = true }, want: AccountedFor},

		"the same, off":          {settings: off, change: func(*Trial) {}},
		"off, and a second late": {settings: off, change: func(t *Trial) { version(t.Headroom, 2).Moments[1].At += second }, want: OffIsOff},
		"off, and smaller":       {settings: off, change: func(t *Trial) { then(t.Headroom, 20*second, size(2)) }, want: OffIsOff},
		"off, and slow to wake": {settings: off, want: OffIsOff, change: func(t *Trial) {
			for o, at := range map[*Outcome]time.Duration{t.Stock: 100 * second, t.Headroom: 102 * second} {
				then(o, 20*second, size(0))
				then(o, at, size(1))
			}
		}},
		"off, and moving": {settings: off, change: func(t *Trial) { version(t.Headroom, 2).Moments[0].Moving = true }, want: OffIsOff},

		"undisturbed": {change: func(t *Trial) { t.Undisturbed = outcome() }},
		"slowed":      {change: func(t *Trial) { t.Undisturbed = outcome(); version(t.Headroom, 2).Moments[1].At += second }, want: Contained},
	})
}

func TestHarmMustStandClearOfChance(t *testing.T) {
	for name, c := range map[string]struct {
		// excesses are the seconds that a request waits longer than on stock, in each draw that is needed.
		excesses []time.Duration
		harm     bool
	}{
		"it passes":             {[]time.Duration{0}, false},
		"it always fails":       {[]time.Duration{5, 4, 6, 5, 4, 6}, true},
		"by very unlike sums":   {[]time.Duration{5, 20, 200, 50, 120, 10}, true},
		"all but once":          {[]time.Duration{5, 5, 5, 0, 5, 5}, true},
		"as often it is better": {[]time.Duration{500, 5, -5, 5, -5}, false},
		"its own draw was all":  {[]time.Duration{500, 0, 0}, false},
		"once it is far better": {[]time.Duration{5, 5, 5, 5, 5, -50}, false},
	} {
		var seeds []uint64
		v := Judge(Scenario{Services: []Service{{Name: app, Load: Load{PerSecond: 2, Work: second}}}}, func(s Scenario) Trial {
			trial := Trial{Scenario: s, Stock: outcome(), Headroom: outcome(), StockTwice: true}
			trial.Story = []Event{{0, Deploy{On: app}}}
			excess := c.excesses[len(seeds)] * second
			wait(trial.Headroom, 1, max(excess, 0))
			wait(trial.Stock, 1, max(-excess, 0))
			seeds = append(seeds, s.Seed)
			return trial
		})
		if slices.Sort(seeds); (len(v.Harms) > 0) != c.harm || len(slices.Compact(seeds)) != len(c.excesses) {
			t.Errorf("%s: %v, after %d draws", name, v.Harms, len(seeds))
		}
	}
}

// Two runs overshoot at different times, so each is refused above the other.
func TestRefusalsAreHarmOnlyBeyondStocks(t *testing.T) {
	for onStock, want := range map[int32]int{2: 1, 9: 0} {
		v := Judge(Scenario{Services: []Service{{Name: app}}}, func(s Scenario) Trial {
			trial := Trial{Scenario: s, Stock: outcome(), Headroom: outcome(), StockTwice: true}
			trial.Story = []Event{{0, Deploy{On: app}}}
			version(trial.Headroom, 2).Refusals = []Moment{{At: 20 * second, State: State{Asked: 9}}}
			version(trial.Stock, 2).Refusals = []Moment{{At: 40 * second, State: State{Asked: onStock}}}
			return trial
		})
		if len(v.Failed) != 1 || len(v.Harms) != want {
			t.Errorf("With stock refused at %d pods, %v fail and %v are harm", onStock, v.Failed, v.Harms)
		}
	}
}
