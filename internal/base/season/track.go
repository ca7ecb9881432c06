package season

import (
	"math"
	"strings"
)

// height is a rise on a scale that grows by 7% a step. 0 is none, and 255 about 10 million requests at once.
type height = byte

var heights = func() (all [256]float64) {
	for h := 1; h < len(all); h++ {
		all[h] = lowestHeight * math.Pow(heightStep, float64(h))
	}
	return all
}()

const lowestHeight, heightStep = 0.3, 1.07

func heightOf(rise float64) height {
	if !(rise > 0) {
		return 0
	}
	return height(min(max(math.Round(math.Log(rise/lowestHeight)/math.Log(heightStep)), 1), math.MaxUint8))
}

// track holds the highest rise in each bin of time. Bins count from the Unix epoch, so they keep to the clock.
// It holds nothing before its first rise or after its last, so steady load changes nothing.
type track struct {
	first   int64
	heights string
}

func (t track) end() int64 { return t.first + int64(len(t.heights)) }

func (t track) at(bin int64) height {
	if bin < t.first || bin >= t.end() {
		return 0
	}
	return t.heights[bin-t.first]
}

// since forgets the bins before one.
func (t track) since(bin int64) track {
	if bin <= t.first {
		return t
	}
	kept := strings.TrimLeft(t.heights[min(bin-t.first, int64(len(t.heights))):], "\x00")
	if kept == "" {
		return track{}
	}
	return track{t.end() - int64(len(kept)), kept}
}

// with records a rise in the latest bin, and keeps so many bins.
func (t track) with(bin int64, h height, length int64) track {
	switch t = t.since(bin - length + 1); {
	case h <= t.at(bin) || bin < t.end()-1: // The latter, if the clock has been set back.
		return t
	case t.heights == "":
		return track{bin, string([]byte{h})}
	case bin == t.end()-1:
		return track{t.first, t.heights[:len(t.heights)-1] + string([]byte{h})}
	}
	return track{t.first, t.heights + strings.Repeat("\x00", int(bin-t.end())) + string([]byte{h})}
}
