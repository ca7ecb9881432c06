package virtual

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/headroom/headroom/test/internal/scenario"
)

// Play plays a Scenario on stock and on Headroom, and adds the other runs that its checks need.
func Play(t *testing.T, s scenario.Scenario) scenario.Trial {
	t.Helper()
	trial, patience := playOnStock(t, s)
	trial.Headroom = run(t, s, headroom, patience)
	if hostile := func(service scenario.Service) bool { return service.Hostile }; slices.ContainsFunc(s.Services, hostile) {
		trial.Undisturbed = run(t, s.Without(hostile), headroom, patience)
	}
	if slices.ContainsFunc(s.Services, scenario.Service.HasFibers) {
		onlyFibers := headroom
		onlyFibers.only = scenario.Service.HasFibers
		trial.OnDemand = run(t, inMode(s, "stock"), onlyFibers, impatient)
	}
	if unmoved, needed := trial.WithoutRollouts(); needed {
		trial.Unmoved = PlayHeadroom(t, unmoved)
	}
	return trial
}

// PlayStockTwice puts stock, with another draw of chance, in Headroom's place. Whatever differs then is no harm.
func PlayStockTwice(t *testing.T, s scenario.Scenario) scenario.Trial {
	t.Helper()
	trial, patience := playOnStock(t, s.Redrawn("one side"))
	trial.Scenario, trial.Headroom, trial.StockTwice = s, run(t, s.Redrawn("the other side"), stock, patience), true
	return trial
}

// playOnStock begins a Trial, and returns the patience for its other side.
func playOnStock(t *testing.T, s scenario.Scenario) (scenario.Trial, func(string) time.Duration) {
	t.Helper()
	short, long := stockEpilogue(s), longestEpilogue(s)
	onStock := run(t, s, stock, func(string) time.Duration { return short })
	// A stock replica that has lost a Lease does go on scraping.
	if onStock.Leftovers = slices.DeleteFunc(onStock.Leftovers, func(left string) bool { return left == leftScraper }); len(onStock.Leftovers) > 0 {
		t.Errorf("The model is at fault, since stock leaves %v behind", onStock.Leftovers)
	}
	return scenario.Trial{Scenario: s, Stock: onStock}, func(service string) time.Duration {
		if onStock.Settled(service) {
			return long
		}
		return short
	}
}

// PlayModes plays a Scenario on stock, and on Headroom with each scaler-mode in config-autoscaler. It does not wait for them to settle.
func PlayModes(t *testing.T, s scenario.Scenario, modes ...string) (trials []scenario.Trial) {
	t.Helper()
	onStock := run(t, s, stock, impatient)
	for _, mode := range modes {
		s := inMode(s, mode)
		trials = append(trials, scenario.Trial{Scenario: s, Stock: onStock, Headroom: PlayHeadroom(t, s)})
	}
	return trials
}

// PlayHeadroom plays a Scenario on Headroom alone, and does not wait for it to settle.
func PlayHeadroom(t *testing.T, s scenario.Scenario) *scenario.Outcome {
	t.Helper()
	return run(t, s, headroom, impatient)
}

// PlayStock is PlayHeadroom for stock.
func PlayStock(t *testing.T, s scenario.Scenario) *scenario.Outcome {
	t.Helper()
	return run(t, s, stock, impatient)
}

func impatient(string) time.Duration { return 0 }

func inMode(s scenario.Scenario, mode string) scenario.Scenario {
	settings := scenario.Settings{}
	maps.Copy(settings, s.Cluster.Settings)
	settings["scaler-mode"], s.Cluster.Settings = mode, settings
	return s
}
