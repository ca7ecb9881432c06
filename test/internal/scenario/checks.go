package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Check is one part of the promise that Headroom is never worse than stock.
type Check string

// docs/virtual-cluster.md says what each demands.
const (
	Routed       Check = "Routed"
	NoHarm       Check = "No harm"
	Served       Check = "Served"
	NoRefusals   Check = "No refusals"
	Settles      Check = "Settles"
	AccountedFor Check = "Accounted for"
	OffIsOff     Check = "Off is off"
	Contained    Check = "Contained"
	// Expected is the Scenario's own Expectation.
	Expected Check = "Expected"
)

// Expectation returns what is wrong with a Trial, or nil.
type Expectation func(Trial) error

// Trial is a Scenario with what became of it.
type Trial struct {
	Scenario
	Stock, Headroom *Outcome
	// Undisturbed is Headroom's Outcome without the Hostile Services, if there are any.
	Undisturbed *Outcome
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

// comparison is a Trial from the side of one Service.
type comparison struct {
	Trial
	service         Service
	templates       []Template
	stock, headroom *History
}

// Void returns why the Trial says nothing about Headroom, or "".
func (t Trial) Void() string {
	if fault := cmp.Or(t.Stock.ControllerPanic, t.Headroom.ControllerPanic); fault != "" {
		return "Knative's controller panics: " + fault
	}
	return ""
}

// Violations applies all Checks to all Services, unless the Trial is Void.
func (t Trial) Violations() (found []Violation) {
	if t.Void() != "" {
		return nil
	}
	add := func(check Check, service string, err error) {
		if err != nil {
			found = append(found, Violation{check, service, err.Error()})
		}
	}
	for _, service := range t.Services {
		c := comparison{t, service, t.Templates(service), t.Stock.Services[service.Name], t.Headroom.Services[service.Name]}
		add(Routed, service.Name, c.routed())
		if service.HasFibers() {
			add(Served, service.Name, c.served())
		} else {
			add(NoHarm, service.Name, c.noHarm())
		}
		add(NoRefusals, service.Name, c.noRefusals())
		add(Settles, service.Name, c.settles())
		add(AccountedFor, service.Name, c.accountedFor())
		add(OffIsOff, service.Name, c.offIsOff())
		add(Contained, service.Name, c.contained())
	}
	if left := t.Headroom.Leftovers; len(left) > 0 {
		add(Settles, "", fmt.Errorf("after deletion there is still %s", strings.Join(left, ", ")))
	}
	if t.Expect != nil {
		add(Expected, "", t.Expect(t))
	}
	return found
}

func (c comparison) routed() error {
	for i, stock := range c.stock.Revisions {
		ours, template := c.headroom.Revisions[i], c.templates[i]
		if template.Flaw == HomesNeverStart {
			continue // Stock has no homes.
		}
		var wrong phrases
		if routed := stock.RoutedAt(); routed != Never {
			// One that stock has moved on from by then is not missed.
			due := routed + 2*template.LongestStartup() + template.duration("inherit-scale-timeout", time.Minute)
			wrong.add(ours.RoutedAt() > due && stock.At(due).Percent > 0,
				"is routed %s (stock: %s)%s", when(ours.RoutedAt()), when(routed), ours.At(due).excuse())
		}
		wrong.add(stock.At(Never).Ready == corev1.ConditionTrue && ours.At(Never).Ready == corev1.ConditionFalse, "fails (stock: Ready)")
		if len(wrong) > 0 {
			return fmt.Errorf("v%d %v", i+1, wrong)
		}
	}
	return nil
}

func when(t time.Duration) string {
	if t == Never {
		return "never"
	}
	return "at " + seconds(t)
}

func (e Explanation) excuse() string {
	if e.WaitingFor == "" {
		return ""
	}
	return ", waits for " + e.WaitingFor
}

func (c comparison) noHarm() error {
	if ours, stock := c.headroom.Failed(), c.stock.Failed(); ours > stock {
		return fmt.Errorf("%d of %d requests fail, but on stock %d", ours, len(c.headroom.Requests), stock)
	}
	// With auto, the user may choose to let more wait.
	allowedPercent := 1.0
	for _, template := range c.templates {
		if template.Settings["scale-buffer"] == "auto" {
			chosen, _ := strconv.ParseFloat(template.Settings["scale-buffer-wait-percentage"], 64)
			if allowedPercent = max(allowedPercent, chosen); template.Settings["scale-buffer-max"] != "" {
				return nil
			}
		}
	}
	ours, stock, all := c.headroom.WaitedOver(Noticeable), c.stock.WaitedOver(Noticeable), len(c.headroom.Requests)
	if float64(ours-stock) > allowedPercent/100*float64(all) {
		return fmt.Errorf("%d of %d requests wait, but on stock %d", ours, all, stock)
	}
	return nil
}

// noRefusals takes for stock's answer the larger of what it asks for in its own run, and what the load in Headroom's run demands.
func (c comparison) noRefusals() error {
	for i, ours := range c.headroom.Revisions {
		least := max(c.templates[i].count("min-scale"), c.templates[i].count("initial-scale"), 1)
		for _, m := range ours.Refusals {
			if answer := max(least, m.Demand, c.stock.Revisions[i].At(m.At).Asked); !m.Leaderless && m.Asked > answer {
				return fmt.Errorf("%s v%d asks for %d pods where stock's answer is %d (%s), and the quota refuses", when(m.At), i+1, m.Asked, answer, m.Reasons)
			}
		}
	}
	return nil
}

func (c comparison) settles() error {
	ours, stock := c.Headroom.LastWrites(c.service.Name), c.Stock.LastWrites(c.service.Name)
	// Where stock keeps changing a size, Headroom also marks pods and stores state.
	if stock == 0 && ours > 0 || ours > 3*stock+int(Calm.Seconds()) {
		return fmt.Errorf("it writes to the API %d times in its last %s, but stock %d times", ours, seconds(Calm), stock)
	}
	return nil
}

func (c comparison) accountedFor() error {
	// A change of size takes a tick, a choice of pods and the watches, and explain is not asked all the time.
	patience := 15*time.Second + 2*c.Cluster.WatchLag
	for i, ours := range c.headroom.Revisions {
		if last := ours.At(Never); last.Moving {
			return fmt.Errorf("the traffic move to v%d has not ended %s%s", i+1, when(c.Headroom.End), last.excuse())
		}
		for _, m := range ours.Moments {
			_, stock := c.stock.Revisions[i].Asked(m.At, m.At+patience)
			if m.At+patience < c.Headroom.End && !slices.ContainsFunc(ours.Between(m.At, m.At+patience), func(m Moment) bool { return m.accountsFor(stock) }) {
				return fmt.Errorf("%s v%d has %d pods and stock %d, but explain has reasons for %d", when(m.At), i+1, m.Asked, stock, m.reasoned())
			}
		}
	}
	return nil
}

// accountsFor allows for the last pod, which goes by Knative's own rules.
func (s State) accountsFor(stock int32) bool {
	return s.Leaderless || s.Asked <= max(stock, s.reasoned(), 1)
}

func (e Explanation) reasoned() int32 {
	if e.Reasons == "" {
		return e.Demand
	}
	return e.Total
}

// Off reports whether no Revision has anything of Headroom's turned on.
func (s Scenario) Off() bool {
	if slices.ContainsFunc(s.Story, func(e Event) bool { _, annotates := e.Action.(Annotate); return annotates }) {
		return false
	}
	if mode := s.Cluster.Settings["scaler-mode"]; mode == "observe" || mode == "stock" {
		return !slices.ContainsFunc(s.Services, func(service Service) bool { return service.HasFibers() })
	}
	for _, service := range s.Services {
		for _, t := range s.Templates(service) {
			on := []string{"scale-buffer", "warm-for-percentage", "fiber-template", "service-min-scale", "scale-schedule", "scale-on"}
			if t.Settings["inherit-scale"] != "false" || slices.ContainsFunc(on, func(name string) bool { return t.Settings[name] != "" }) {
				return false
			}
		}
	}
	return true
}

func (c comparison) offIsOff() error {
	if !c.Off() {
		return nil
	}
	for i, ours := range c.headroom.Revisions {
		for _, m := range ours.Moments {
			if m.Moving || m.Total > max(m.Demand, c.templates[i].count("min-scale")) && m.At >= 0 {
				return fmt.Errorf("%s v%d has a size of Headroom's: %s%s", when(m.At), i+1, m.Reasons, m.excuse())
			}
		}
	}
	// A parked Revision's scrapes begin anew when it wakes. From then on it sees the
	// same load at other times than stock, and its pods start beside other Services' at other times.
	wake := c.Stock.firstWake()
	for i, stock := range c.stock.Revisions {
		if wake < c.Headroom.End && stock.At(wake).Asked > 0 && stock.At(wake+moment).Asked > 0 && c.headroom.Revisions[i].At(wake+moment).Asked == 0 {
			return fmt.Errorf("%s v%d is still at zero, but not on stock", when(wake), i+1)
		}
	}
	return sameSizes(c.headroom, c.stock, min(wake-moment, c.Stock.End, c.Headroom.End), "on stock")
}

func (o *Outcome) firstWake() time.Duration {
	first := Never
	for _, history := range o.Services {
		for _, revision := range history.Revisions {
			for i, m := range revision.Moments {
				if i > 0 && m.Asked > 0 && revision.Moments[i-1].Asked == 0 && revision.Moments[i-1].Ready != corev1.ConditionUnknown {
					first = min(first, m.At)
				}
			}
		}
	}
	return first
}

func (c comparison) contained() error {
	if c.Undisturbed == nil || c.service.Hostile {
		return nil
	}
	return sameSizes(c.headroom, c.Undisturbed.Services[c.service.Name], min(c.Headroom.End, c.Undisturbed.End), "without the hostile Service")
}

// moment is how much earlier or later a change may come and still be the same.
const moment = 300 * time.Millisecond

func sameSizes(ours, theirs *History, until time.Duration, where string) error {
	for i, a := range ours.Revisions {
		b := theirs.Revisions[i]
		for _, m := range slices.Concat(a.Moments, b.Moments) {
			leastA, mostA := a.Asked(m.At-moment, m.At+moment)
			leastB, mostB := b.Asked(m.At-moment, m.At+moment)
			if m.At+moment < until && (m.Asked < max(leastA, leastB) || m.Asked > min(mostA, mostB)) {
				return fmt.Errorf("%s v%d asks for %d pods, but %s for %d", when(m.At), i+1, a.At(m.At).Asked, where, b.At(m.At).Asked)
			}
		}
	}
	return nil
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
