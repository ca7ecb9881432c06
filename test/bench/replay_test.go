package main

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/test/internal/synthetic"
)

func asCSV(requests []simulator.Request) []byte {
	text := []byte("time,duration\n")
	for _, r := range requests {
		text = fmt.Appendf(text, "%.6f,%.4f\n", r.Arrival, r.Duration)
	}
	return text
}

// The work of a replay is partly for each request and partly for each second, so both a dense and a sparse trace are timed.
func BenchmarkReplay(b *testing.B) {
	for _, perSecond := range []float64{100, 5} {
		for _, count := range []float64{1e5, 1e6} {
			requests := synthetic.Poisson(1, count/perSecond, perSecond, func(float64) float64 { return perSecond }, synthetic.Around(2))
			text := asCSV(requests)
			measure := func(name string, f func() error) {
				b.Run(fmt.Sprintf("%.0f a second/%.0f/%s", perSecond, count, name), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						if err := f(); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
			measure("parse", func() error { _, err := trace.Read(bytes.NewReader(text), trace.Options{}); return err })
			for _, buffer := range []string{"stock", "10", "auto"} {
				o := simulator.Options{Startup: 30 * time.Second, Concurrency: 1, Stock: buffer == "stock"}
				if !o.Stock {
					o.Settings = settings{"scale-buffer": buffer}
				}
				measure(buffer, func() error { _, err := simulator.Run(requests, o); return err })
			}
		}
	}
}
