// Package promise tests that Headroom is never worse than stock Knative. It plays named and generated
// scenarios on both in the virtual cluster, and a few on the real one to show that the model is true.
package promise
