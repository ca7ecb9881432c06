package decide

import (
	"slices"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
)

// HasFibers reports whether a Revision's pods are gateways to fibers.
func HasFibers(s settings.Settings) bool { return s.Fibers.Template != "" }

// InForce returns the settings that decide. Unless the mode is active, all that is left is what keeps a fiber Revision's homes, and which waits count.
func InForce(s settings.Settings) settings.Settings {
	if s.Mode != settings.Active {
		s.Buffer, s.Inherit, s.Floors, s.Queue = settings.Buffer{WaitTime: s.Buffer.WaitTime}, settings.Inherit{}, settings.Floors{}, settings.Divided
	}
	return s
}

// PodBuffer returns the buffer of pods: on a fiber Revision, scale-buffer counts fibers.
func PodBuffer(s settings.Settings) settings.Buffer {
	if HasFibers(s) {
		return settings.Buffer{}
	}
	return s.Buffer
}

// BuffersPods reports whether the settings ever ask for spare pods.
func BuffersPods(s settings.Settings) bool {
	schedule := s.Floors.Schedule
	return !HasFibers(s) && (buffer.Enabled(s.Buffer) || s.Buffer.KeepWarm > 0 ||
		schedule != nil && slices.ContainsFunc(schedule.Windows, func(w settings.Window) bool { return w.Buffer.Value > 0 }))
}

// ScalesOnGauges reports whether scale-on applies. A gateway has none of the program's gauges.
func ScalesOnGauges(s settings.Settings) bool { return s.Floors.ScaleOn != nil && !HasFibers(s) }

// warmsCanaries reports whether warm-for-promotion applies. A warm-for-percentage takes its place.
func warmsCanaries(s settings.Settings) bool {
	return s.Inherit.Enabled && !s.Inherit.ColdCanary && s.Inherit.WarmFor == 0
}

// FollowsTraffic reports whether the Revision is sized for what its Routes are about to send.
func FollowsTraffic(s settings.Settings) bool { return s.Inherit.Enabled || s.Inherit.WarmFor > 0 }

// Off reports whether nothing of Headroom's is turned on.
func Off(s settings.Settings) bool {
	floors := &s.Floors
	return !FollowsTraffic(s) && !buffer.Enabled(s.Buffer) && s.Buffer.KeepWarm == 0 && !HasFibers(s) && s.Queue != settings.One &&
		floors.ServiceMin == 0 && floors.Schedule == nil && floors.ScaleOn == nil
}

// Mends reports whether Headroom corrects the faults of stock Knative's scaling.
func Mends(s settings.Settings) bool { return s.Mode == settings.Active && !Off(s) }
