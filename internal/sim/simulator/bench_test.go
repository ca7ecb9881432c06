package simulator_test

import (
	"testing"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

func BenchmarkFiveDays(b *testing.B) {
	requests := atRandom(1, 10, 0, 5*24*3600)
	for name, settings := range map[string]set{"stock": nil, "auto": {"scale-buffer": "auto"}} {
		b.Run(name, func(b *testing.B) {
			o := simulator.Options{Startup: 30 * time.Second, Concurrency: 1, Activators: 2, Stock: settings == nil, Settings: settings}
			for b.Loop() {
				if _, err := simulator.Run(requests, o); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
