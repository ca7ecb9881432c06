package recommend

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/headroom/headroom/internal/base/minheap"
	"github.com/headroom/headroom/internal/sim/simulator"
)

const (
	// slot is the finest step of a schedule.
	slot      = 5 * time.Minute
	slotsADay = int(day / slot)
	// windowsADay keeps a schedule short enough to read.
	windowsADay = 8
)

// load is what the search knows of the requests before it replays them.
type load struct {
	// peakPods and meanPods are the pods that would be busy if no request waited.
	peakPods, meanPods int
	// hasSilences means that the Revision would go to zero at times.
	hasSilences bool
	// windows is nil unless the load has dates and follows the clock.
	windows []window
}

// window is a stretch of slots, on the days of the week that a cron field names.
type window struct {
	days        string
	from, slots int
	pods        float64
}

func measure(requests []simulator.Request, o simulator.Options) (l load) {
	const knativesTarget = 100
	perPod := float64(cmp.Or(o.Concurrency, knativesTarget))
	if o.Settings["fiber-template"] != "" {
		perPod = 1
	}
	midnight := o.Start.UTC().Truncate(day)
	offset := o.Start.Sub(midnight) % day
	peaks := make([]float64, (offset+length(requests))/slot+1)
	var running minheap.Heap[struct{}]
	busy := 0.0
	for i, r := range requests {
		for running.Least() <= r.Arrival {
			running.Pop()
		}
		running.Push(r.Arrival+r.Duration, struct{}{})
		at := (offset + length(requests[:i+1])) / slot
		peaks[at], busy = max(peaks[at], float64(running.Len())/perPod), busy+r.Duration
		l.hasSilences = l.hasSilences || r.Arrival-requests[max(i-1, 0)].Arrival > time.Minute.Seconds()
	}
	l.peakPods = int(math.Ceil(slices.Max(peaks)))
	l.meanPods = int(min(math.Ceil(busy/max(length(requests).Seconds(), 1)/perPod), float64(l.peakPods)))
	if dated := o.Start.Year() >= 1970 && o.Start.Year() < 2100; dated && length(requests) > 2*day-day/2 {
		l.windows = dailyWindows(peaks, int(offset/slot), midnight.Weekday())
	}
	return l
}

// dailyWindows takes the peak of each slot from a midnight on, of which the first come before the trace.
func dailyWindows(peaks []float64, before int, firstDay time.Weekday) (windows []window) {
	byDays := map[string]*[slotsADay][]float64{}
	for i := before; i < len(peaks); i++ {
		days := "*"
		if len(peaks)-before > 13*slotsADay/2 { // It takes a week to see a weekend twice.
			days = "1-5"
			if weekday := (firstDay + time.Weekday(i/slotsADay)) % 7; weekday == time.Saturday || weekday == time.Sunday {
				days = "0,6"
			}
		}
		if byDays[days] == nil {
			byDays[days] = new([slotsADay][]float64)
		}
		byDays[days][i%slotsADay] = append(byDays[days][i%slotsADay], peaks[i])
	}
	for _, days := range []string{"*", "1-5", "0,6"} {
		if byDays[days] != nil {
			windows = append(windows, fewWindows(days, byDays[days])...)
		}
	}
	var highest, sum, slots float64
	for _, w := range windows {
		highest, sum, slots = max(highest, w.pods), sum+w.pods*float64(w.slots), slots+float64(w.slots)
	}
	if sum/slots >= 0.8*highest { // min-scale does as well.
		return nil
	}
	return windows
}

// fewWindows starts with a window for each slot, and joins the neighbours that add the fewest pods.
func fewWindows(days string, seen *[slotsADay][]float64) (windows []window) {
	for i, peaks := range seen {
		w := window{days: days, from: i, slots: 1}
		if slices.Sort(peaks); len(peaks) > 0 {
			w.pods = peaks[(len(peaks)-1)*3/4] // What came on one day only is no pattern.
		}
		windows = append(windows, w)
	}
	added := func(i int) float64 {
		a, b := windows[i], windows[i+1]
		return max((b.pods-a.pods)*float64(a.slots), (a.pods-b.pods)*float64(b.slots))
	}
	for {
		cheapest := 0
		for i := range len(windows) - 1 {
			if added(i) < added(cheapest) {
				cheapest = i
			}
		}
		if len(windows) == 1 || len(windows) <= windowsADay && added(cheapest) > 0 {
			return windows
		}
		a, b := &windows[cheapest], windows[cheapest+1]
		a.slots, a.pods = a.slots+b.slots, max(a.pods, b.pods)
		windows = slices.Delete(windows, cheapest+1, cheapest+2)
	}
}

// schedules has the windows at half to twice their pods. It has no step if there are none.
func (l load) schedules() ladder {
	var values []string
	for percent := 50.0; percent <= 200 && l.windows != nil; percent += 5 {
		var text strings.Builder
		for _, w := range l.windows {
			if start := time.Duration(w.from) * slot; w.pods > 0 {
				fmt.Fprintf(&text, "- {start: \"%d %d * * %s\", duration: %s, min-scale: %.0f}\n", start%time.Hour/time.Minute, start/time.Hour, w.days,
					strings.Replace(strings.TrimSuffix((time.Duration(w.slots)*slot).String(), "0s"), "h0m", "h", 1), min(math.Ceil(w.pods*percent/100), mostCount))
			}
		}
		values = append(values, text.String())
	}
	return newLadder("scale-schedule", "scale-schedule", slices.Compact(values))
}
