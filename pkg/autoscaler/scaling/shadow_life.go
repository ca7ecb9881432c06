package scaling

import (
	"time"

	"go.uber.org/zap"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// dormantShadow is what the next shadow goes on from.
type dormantShadow struct {
	meter   *signals.Meter
	report  *decide.Report
	startup float64
}

// beginIfStock gives an active Revision its shadow. That is put off until it has pods or stats, since most Revisions are idle.
func (s *Scaler) beginIfStock(around *decide.Surroundings, now time.Time) {
	if s.options.IfStock && s.shadow == nil && !s.shadowless && around.Revision.Settings.Mode == settings.Active {
		defer s.containShadow()
		s.shadow = newShadow(settings.Stock, s, *around, now)
		if d := s.dormant; d != nil {
			own := s.shadow.scaler
			own.meter, own.report, own.memory = d.meter, d.report, own.memory.WithCost(d.report.Cost)
			s.shadow.pods.Startup, s.dormant = d.startup, nil
		}
	}
}

// restIfStock frees most of that shadow's memory, for a Revision that is about to be parked.
func (s *Scaler) restIfStock() {
	if shadow := s.shadow; shadow != nil && shadow.mode == settings.Stock {
		s.shadow, s.dormant = nil, &dormantShadow{shadow.scaler.meter, shadow.scaler.report, shadow.pods.Startup}
	}
}

// withShadow uses the shadow, if there is one. A fault in that of observe mode is the Scaler's, which has a stock KPA decide anyway.
func (s *Scaler) withShadow(use func(*shadow)) {
	if s.shadow == nil {
		return
	}
	if s.shadow.mode == settings.Stock {
		defer s.containShadow()
	}
	use(s.shadow)
}

// containShadow ends an estimate that panics. A new one would cover less time than the totals that it is compared with.
func (s *Scaler) containShadow() {
	if fault := recover(); fault != nil {
		s.shadow, s.dormant, s.shadowless = nil, nil, true
		s.options.Logger.Errorw("The estimate for stock failed; scaling goes on without it", "fault", fault, zap.StackSkip("stack", 2))
	}
}
