package buffer

import (
	"math"
	"testing"

	"github.com/headroom/headroom/pkg/apis/settings"
)

func percent(value float64, least, most int32) settings.Buffer {
	return settings.Buffer{Size: settings.Amount{Value: value, Percent: true}, Min: least, Max: most}
}

func TestFor(t *testing.T) {
	ten := settings.Amount{Value: 10}
	for _, c := range []struct {
		buffer settings.Buffer
		demand int32
		want   Spare
	}{
		{settings.Buffer{Min: 3, Max: 9}, 5, Spare{}},
		{settings.Buffer{Size: ten, Max: 2}, 0, Spare{2, "scale-buffer-max"}},
		{settings.Buffer{Size: ten, Min: 12, Max: 20}, 0, Spare{10, "scale-buffer"}},
		{settings.Buffer{Size: ten, ReleaseWhenIdle: true}, 0, Spare{0, "released while idle"}},
		{settings.Buffer{Size: ten, Max: 10, ReleaseWhenIdle: true}, 1, Spare{10, "scale-buffer"}},
		{percent(20, 0, math.MaxInt32), 50, Spare{10, "20% of 50"}},
		{percent(25, 0, math.MaxInt32), 9, Spare{3, "25% of 9"}},
		{percent(25, 0, math.MaxInt32), 0, Spare{0, "25% of 0"}},
		{percent(25, 2, 5), 0, Spare{2, "scale-buffer-min"}},
		{percent(25, 2, 5), 100, Spare{5, "scale-buffer-max"}},
	} {
		if got := For(c.buffer, c.demand); got != c.want {
			t.Errorf("For(%+v, %d) = %v, want %v", c.buffer, c.demand, got, c.want)
		}
	}
}

func TestWithoutUndoesFor(t *testing.T) {
	for _, b := range []settings.Buffer{
		{}, {Size: settings.Amount{Value: 4}}, {Size: settings.Amount{Value: 4}, ReleaseWhenIdle: true}, percent(25, 2, 9), percent(300, 0, 999),
	} {
		for demand := range int32(100) {
			if got := Without(b, demand+For(b, demand).Count); got != demand {
				t.Errorf("%+v: demand %d came back as %d", b, demand, got)
			}
		}
	}
}
