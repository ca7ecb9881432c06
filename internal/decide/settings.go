package decide

import (
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/policy/buffer"
)

// HasFibers reports whether a Revision's pods are gateways to fibers.
func HasFibers(s settings.Settings) bool { return s.Fibers.Template != "" }

// InForce returns the settings that decide. Unless the mode is active, all that is left is what keeps a fiber Revision's homes.
func InForce(s settings.Settings) settings.Settings {
	if s.Mode != settings.Active {
		s.Buffer, s.Inherit = settings.Buffer{}, settings.Inherit{}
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

// FollowsTraffic reports whether a decision needs to know the Routes.
func FollowsTraffic(s settings.Settings) bool { return s.Inherit.Enabled || s.Inherit.WarmFor > 0 }

// Off reports whether nothing of Headroom's is turned on.
func Off(s settings.Settings) bool {
	return !FollowsTraffic(s) && !buffer.Enabled(s.Buffer) && !HasFibers(s)
}
