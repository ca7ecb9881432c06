package scenario

import (
	"maps"
	"reflect"
	"slices"
	"time"
)

// Shrink takes things out of a Scenario for as long as it still fails.
func Shrink(s Scenario, fails func(Scenario) bool) Scenario {
	for shrunk := true; shrunk; {
		shrunk = false
		// After a success the same place holds the next candidate.
		for i := 0; ; {
			candidates := s.simpler()
			if i >= len(candidates) {
				break
			}
			if fails(candidates[i]) {
				s, shrunk = candidates[i], true
			} else {
				i++
			}
		}
	}
	return s
}

// simpler returns the Scenarios that lack one thing of this one, large things first.
func (s Scenario) simpler() (all []Scenario) {
	edit := func(change func(*Scenario)) {
		edited := s
		edited.Services, edited.Story = slices.Clone(s.Services), slices.Clone(s.Story)
		if change(&edited); !reflect.DeepEqual(edited, s) {
			all = append(all, edited)
		}
	}
	for _, service := range s.Services {
		if len(s.Services) > 1 {
			all = append(all, s.Without(func(other Service) bool { return other.Name == service.Name }))
		}
	}
	for i := range s.Story {
		edit(func(s *Scenario) { s.Story = slices.Delete(s.Story, i, i+1) })
	}
	edit(func(s *Scenario) {
		s.Cluster.GPUs = nil
		for i := range s.Services {
			s.Services[i].GPUs = 0
		}
	})
	edit(func(s *Scenario) { s.Cluster.HiddenNodes = false })
	edit(func(s *Scenario) { s.Cluster.Quotas = nil })
	edit(func(s *Scenario) { s.Cluster.Activators = min(s.Cluster.Activators, 1) })
	edit(func(s *Scenario) { s.Cluster.Autoscalers = min(s.Cluster.Autoscalers, 1) })
	edit(func(s *Scenario) { s.Cluster.WatchLag = 0 })
	for i, service := range s.Services {
		edit(func(s *Scenario) { s.Services[i].RolloutDuration = 0 })
		edit(func(s *Scenario) { s.Services[i].Tagged, s.Services[i].SecondRoute = false, false })
		edit(func(s *Scenario) { s.Services[i].Load = Load{} })
		edit(func(s *Scenario) { s.Services[i].Random = false })
		for _, template := range service.simpler() {
			edit(func(s *Scenario) { s.Services[i].Template = template })
		}
	}
	for i, event := range s.Story {
		if deploy, ok := event.Action.(Deploy); ok {
			for _, template := range deploy.With.simpler() {
				edit(func(s *Scenario) { s.Story[i].Action = Deploy{deploy.On, template} })
			}
		}
	}
	if last := len(s.Story) - 1; last < 0 || s.Length > s.Story[last].At+time.Minute {
		edit(func(s *Scenario) { s.Length = max(s.Length-30*time.Second, 30*time.Second) })
	}
	return all
}

// simpler may return the same template among others.
func (t Template) simpler() (all []Template) {
	for _, change := range []func(*Template){
		func(t *Template) { t.Flaw = "" }, func(t *Template) { t.Spread = 0 }, func(t *Template) { t.Concurrency = 0 },
		func(t *Template) { t.Timeout = 0 }, func(t *Template) { t.ProgressDeadline = 0 }, func(t *Template) { t.DefaultProbe = false },
		func(t *Template) { t.Annotations = nil }, func(t *Template) { t.Startup = min(t.Startup, 5*time.Second) },
	} {
		edited := t
		change(&edited)
		all = append(all, edited)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		edited := t
		edited.Settings = maps.Clone(t.Settings)
		delete(edited.Settings, name)
		all = append(all, edited)
	}
	return all
}
