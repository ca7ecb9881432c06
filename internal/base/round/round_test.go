package round

import (
	"math"
	"testing"
)

func TestUp(t *testing.T) {
	for _, c := range []struct {
		x    float64
		want int32
	}{
		{0, 0}, {-3, 0}, {math.NaN(), 0}, {1e-12, 1}, {15, 15}, {15.000000000000002, 15}, {15.0001, 16}, {math.Inf(1), 1 << 28},
	} {
		if got := Up(c.x); got != c.want {
			t.Errorf("Up(%v) = %d, want %d", c.x, got, c.want)
		}
	}
}
