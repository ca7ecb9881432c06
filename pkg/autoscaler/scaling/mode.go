package scaling

import (
	"time"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// look reads the World, and leaves in force the settings that scaler-mode does. In observe mode a shadow gets them all.
// What auto has learned goes along when the mode changes between that and active.
func (s *Scaler) look(now time.Time) {
	around := s.options.World.Look(now)
	mode := around.Revision.Settings.Mode
	if mode != s.around.Revision.Settings.Mode && s.meter != nil {
		s.meter.ForgetWaits()
	}
	switch {
	case mode != settings.Observe || around.Remote:
		if s.shadow != nil {
			s.memory, s.shadow = s.memory.WithLearningOf(s.shadow.scaler.memory), nil
		}
	case s.shadow == nil:
		s.shadow = newShadow(s.options, s.spec, around, s.memory, now)
	default:
		s.shadow.follow(s.spec, around)
	}
	known := around.KnownProfile()
	if mode != settings.Active {
		around.Revision.Settings, around.Traffic = decide.InForce(around.Revision.Settings), inherit.Traffic{}
	}
	measured := around.ForMeter(&s.spec)
	measured.OneQueue = s.hasOneQueue()
	if s.around = around; s.meter == nil {
		s.meter = signals.NewMeter(measured, now)
	}
	s.meter.Follow(measured, known)
}

func (s *Scaler) hasOneQueue() bool { return s.report != nil && s.report.Path.Activators == 1 }

// addEstimate completes a Report in observe mode. What the shadow has learned is stored and passed on as the Revision's own.
func (s *Scaler) addEstimate(report *decide.Report) {
	if stored := &s.around.Revision.Stored; s.around.Remote {
		// The Lease may come back before the next decision.
		report.State.Learned, report.State.Profile = stored.Learned, stored.Profile
	} else if s.shadow != nil {
		ifActive := s.shadow.scaler.Report()
		report.IfActive, report.Learner, report.Source.Learned = ifActive, ifActive.Learner, ifActive.Source.Learned
		report.State.Learned, report.State.Profile = ifActive.State.Learned, ifActive.State.Profile
	}
}
