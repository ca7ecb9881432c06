package scaling

import (
	"time"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// look reads the World, and leaves in force the settings that scaler-mode does. In observe mode the shadow gets them all.
// What auto has learned goes along when the mode changes between that and active.
func (s *Scaler) look(now time.Time) {
	around := s.options.World.Look(now)
	mode := around.Revision.Settings.Mode
	changed := mode != s.around.Revision.Settings.Mode && s.meter != nil
	if changed {
		s.meter.ForgetWaits()
		s.dormant, s.shadowless = nil, false
	}
	if s.shadow != nil && (changed || mode == settings.Observe && around.Remote) {
		if s.shadow.mode == settings.Active {
			s.memory = s.memory.WithLearningOf(s.shadow.scaler.memory)
		}
		s.shadow = nil
	}
	if mode == settings.Active && decide.HasFibers(around.Revision.Settings) {
		s.shadow, s.dormant, s.shadowless = nil, nil, true // Stock has no fibers.
	}
	switch {
	case s.shadow != nil:
		s.withShadow(func(shadow *shadow) { shadow.follow(s.spec, around) })
	case mode == settings.Observe && !around.Remote:
		s.shadow = newShadow(settings.Active, s, around, now)
	case around.Revision.Replicas > 0:
		s.beginIfStock(&around, now)
	}
	known := around.KnownProfile()
	if mode != settings.Active {
		around.Revision.Settings, around.Traffic = decide.InForce(around.Revision.Settings), inherit.Traffic{}
	}
	measured := around.ForMeter(&s.spec)
	measured.OneQueue, measured.Blind = s.hasOneQueue(), s.imagined && s.isBlind()
	if s.around = around; s.meter == nil {
		s.meter = signals.NewMeter(measured, now)
	}
	s.meter.Follow(measured, known)
}

// addEstimate completes a Report with the shadow's. What that has learned in observe mode is stored and passed on as the Revision's own.
func (s *Scaler) addEstimate(report *decide.Report) {
	if s.dormant != nil {
		report.IfStock = s.dormant.report
	} else if s.shadow != nil && s.shadow.mode == settings.Stock {
		report.IfStock = s.shadow.scaler.Report()
	} else if stored := &s.around.Revision.Stored; s.around.Remote {
		// The Lease may come back before the next decision.
		report.State.Learned, report.State.Profile = stored.Learned, stored.Profile
	} else if s.shadow != nil {
		ifActive := s.shadow.scaler.Report()
		report.IfActive, report.Learner, report.Source.Learned = ifActive, ifActive.Learner, ifActive.Source.Learned
		report.State.Learned, report.State.Profile = ifActive.State.Learned, ifActive.State.Profile
	}
}
