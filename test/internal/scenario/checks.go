package scenario

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Check is one part of the promise that no Service is worse off than on stock, and that the settings buy what they say.
type Check string

// docs/dev/virtual-cluster.md says what each demands.
const (
	Routed       Check = "Routed"
	NoHarm       Check = "No harm"
	Cost         Check = "Cost"
	Benefit      Check = "Benefit"
	True         Check = "True"
	Served       Check = "Served"
	NoRefusals   Check = "No refusals"
	Settles      Check = "Settles"
	AccountedFor Check = "Accounted for"
	OffIsOff     Check = "Off is off"
	Contained    Check = "Contained"
	// Expected is the Scenario's own Expectation.
	Expected Check = "Expected"
)

// Aspect tells apart the things that one Check measures.
type Aspect string

// The first two are NoHarm's, and Benefit's in a rollout. The next four are Benefit's, and Leftovers is Cost's and Settles'.
const (
	Failures  Aspect = "failures"
	Waiting   Aspect = "waiting"
	Bursts    Aspect = "bursts"
	BusyPods  Aspect = "busy pods"
	Floors    Aspect = "floors"
	Sized     Aspect = "sized"
	Leftovers Aspect = "leftovers"
	// Panics is NoHarm's for Knative's controller.
	Panics Aspect = "panics"
)

// Expectation returns what is wrong with a Trial, or nil.
type Expectation func(Trial) error

// Trial is a Scenario with what became of it under one draw of chance.
type Trial struct {
	Scenario
	Stock, Headroom *Outcome
	// Undisturbed is Headroom's Outcome without the Hostile Services, if there are any.
	Undisturbed *Outcome
	// OnDemand is that of the fiber Services alone in scaler-mode stock, if there are any.
	OnDemand *Outcome
	// Unmoved is that of WithoutRollouts, if it is needed.
	Unmoved *Outcome
	// StockTwice means that stock stands in Headroom's place. It explains and promises nothing, so only the Checks that compare apply.
	StockTwice bool
}

// Violation is a Check that has failed.
type Violation struct {
	Check Check
	// Service is empty where the whole cluster is concerned.
	Service, Detail string
}

func (v Violation) String() string {
	return strings.Replace(fmt.Sprintf("%s: %s: %s", v.Check, v.Service, v.Detail), ": : ", ": ", 1)
}

// Finding is one measurement of a Check. It is a Violation only if its Excess is above 0.
type Finding struct {
	Violation
	Aspect Aspect
	// Excess is how much worse than allowed it is, in a unit of the Aspect's own. What only holds or fails has 0 or 1.
	Excess float64
	// Mirror is stock's Excess over Headroom, where both sides can have one, as at different times. Only the difference can be harm.
	Mirror float64
}

// Same reports whether two Findings measure the same thing.
func (f Finding) Same(other Finding) bool {
	return f.Check == other.Check && f.Service == other.Service && f.Aspect == other.Aspect
}

// comparison is a Trial from the side of one Service.
type comparison struct {
	Trial
	service   Service
	templates []Template
	// baseline is stock, or OnDemand for fibers.
	stock, baseline, headroom *History
	// arrivals has Headroom's requests in their order.
	arrivals []Result
	// startup and work are the Service's longest.
	startup, work time.Duration
	// ever is all that is in force at any time, and known what at has worked out so far.
	ever              []inForce
	known             map[[2]int]inForce
	off, someKeepRoom bool
}

func (t Trial) compare(service Service) comparison {
	c := comparison{
		Trial: t, service: service, templates: t.Templates(service), ever: t.everInForce(service), known: map[[2]int]inForce{},
		stock: t.Stock.Services[service.Name], headroom: t.Headroom.Services[service.Name], off: t.Off(), someKeepRoom: t.keepsRoom(),
	}
	if c.baseline = c.stock; service.HasFibers() && t.OnDemand != nil {
		c.baseline = t.OnDemand.Services[service.Name]
	}
	c.arrivals = slices.SortedFunc(slices.Values(c.headroom.Requests), byArrival)
	c.startup, c.work = largest(c.templates, Template.LongestStartup), largest(t.loads(service, -Never, Never), Load.longestWork)
	return c
}

// at returns what is in force for the Service's nth Revision at a time.
func (c comparison) at(n int, at time.Duration) inForce {
	key := [2]int{n, len(c.until(at))}
	if _, known := c.known[key]; !known {
		c.known[key] = c.inForce(c.service, n, at)
	}
	return c.known[key]
}

func (c comparison) measured(check Check, aspect Aspect, excess float64, format string, args ...any) Finding {
	// Sums in another order differ in their last digits.
	return Finding{Violation: Violation{check, c.service.Name, fmt.Sprintf(format, args...)}, Aspect: aspect, Excess: math.Round(1000*excess) / 1000}
}

func (c comparison) failure(check Check, aspect Aspect, err error) Finding {
	if err == nil {
		return c.measured(check, aspect, 0, "")
	}
	return c.measured(check, aspect, 1, "%v", err)
}

// Void returns why the Trial says nothing about Headroom, or "".
func (t Trial) Void() string {
	if fault := t.Stock.ControllerPanic; fault != "" {
		return "Knative's controller panics on stock: " + fault
	}
	return ""
}

// Findings applies all Checks to all Services, unless the Trial is Void.
func (t Trial) Findings() (found []Finding) {
	if t.Void() != "" {
		return nil
	}
	var cluster comparison
	if fault := t.Headroom.ControllerPanic; fault != "" {
		return []Finding{cluster.failure(NoHarm, Panics, fmt.Errorf("Knative's controller panics, and not on stock: %s", fault))} //nolint:staticcheck // It is a name.
	}
	for _, service := range t.Services {
		c := t.compare(service)
		found = append(found, c.failure(Routed, "", c.routed()))
		found = append(found, c.noHarm()...)
		found = append(found, c.cost(), c.podsLeftOver(), c.noRefusals(), c.failure(Settles, "", c.settles()))
		if t.StockTwice {
			continue
		}
		found = append(append(found, c.benefit()...),
			c.failure(Served, "", c.served()), c.failure(True, "", c.isTrue()), c.failure(AccountedFor, "", c.accountedFor()),
			c.failure(OffIsOff, "", c.offIsOff()), c.failure(Contained, "", c.contained()))
	}
	found = append(found, t.jobsHarm())
	if left := t.Headroom.Leftovers; len(left) > 0 && !t.StockTwice {
		found = append(found, cluster.failure(Settles, Leftovers, fmt.Errorf("after deletion there is still %s", strings.Join(left, ", "))))
	}
	if t.Expect != nil {
		found = append(found, cluster.failure(Expected, "", t.Expect(t)))
	}
	return found
}

// Violations returns the first for each Check and Service. Any may be chance: Judge tells.
func (t Trial) Violations() (found []Violation) {
	for _, f := range t.Findings() {
		if f.Excess > 0 && !slices.ContainsFunc(found, func(v Violation) bool { return v.Check == f.Check && v.Service == f.Service }) {
			found = append(found, f.Violation)
		}
	}
	return found
}

// String is the story, what is wrong, and both timelines.
func (t Trial) String() string {
	var b strings.Builder
	fmt.Fprintln(&b, t.Scenario)
	for _, v := range t.Violations() {
		fmt.Fprintln(&b, v)
	}
	fmt.Fprintf(&b, "\nStock\n%v\nHeadroom\n%v", t.Stock, t.Headroom)
	return b.String()
}
