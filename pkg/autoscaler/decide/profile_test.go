package decide

import (
	"testing"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// An activator's second stat leaves out the first request, so for a moment a job of an hour seems to have ended at once.
func TestAutosDurationStandsInOnlyForAMissingProfile(t *testing.T) {
	state := State{Learned: auto.Summary{ServiceSeconds: 0.5}}
	if got := state.KnownProfile().Usual; got != time.Second/2 {
		t.Errorf("Without a Profile it is %v", got)
	}
	if state.Profile = (signals.Profile{Startup: time.Minute}); state.KnownProfile() != state.Profile {
		t.Errorf("With one it is %+v", state.KnownProfile())
	}
}
