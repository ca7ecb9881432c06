package trace

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
)

var errNoDate = errors.New("is no number or known form of date: set --time-layout")

// layouts lists each form of date. Where the day and the month could be swapped, it has both readings.
var layouts = func() (all [][2]string) {
	days := [][2]string{{"2006-01-02T"}, {"2006-1-2 "}, {"2006/1/2 "}, {"2006.1.2 "}, {"2.1.2006 "}, {"2.1.06 "}, {"2/Jan/2006:"}}
	for _, day := range []string{"2 Jan 2006", "2-Jan-2006", "2-Jan-06", "2 January 2006", "Jan 2, 2006", "Jan 2 2006", "January 2, 2006", "Mon, 2 Jan 2006"} {
		days = append(days, [2]string{day + " "}, [2]string{day + ", "})
	}
	for _, day := range [][2]string{{"1/2/2006", "2/1/2006"}, {"1/2/06", "2/1/06"}, {"1-2-2006", "2-1-2006"}} {
		days = append(days, [2]string{day[0] + " ", day[1] + " "}, [2]string{day[0] + ", ", day[1] + ", "})
	}
	for _, day := range days {
		for _, clock := range []string{"15:04:05", "3:04:05 PM", "15:04", "3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 MST"} {
				layout := [2]string{day[0] + clock + zone}
				if day[1] != "" {
					layout[1] = day[1] + clock + zone
				}
				all = append(all, layout)
			}
		}
	}
	return append(all, [2]string{"20060102T150405Z0700"}, [2]string{"20060102T150405"})
}()

// dates reads the dates of one file. Only the time between them matters, so one without a zone is taken as UTC.
type dates struct {
	layouts [][2]string
	// recent holds the layouts that have matched, since most files have one or two.
	recent [][2]string
	seen   bool
	origin time.Time
	// swapped holds each row's time with the day before the month. A reading that is impossible is NaN.
	swapped []float64
	example string
}

func newDates(layout string) dates {
	if layout != "" {
		return dates{layouts: [][2]string{{layout}}}
	}
	return dates{layouts: layouts}
}

// parse returns the seconds from the first date, with the month before the day where that is open.
func (d *dates) parse(text string) (float64, error) {
	text = strings.ToUpper(text)
	for known, candidates := range [][][2]string{d.recent, d.layouts} {
		for _, layout := range candidates {
			first, second := d.read(layout[0], text), math.NaN()
			if layout[1] != "" {
				second = d.read(layout[1], text)
			}
			if math.IsNaN(first) && math.IsNaN(second) {
				continue
			}
			if layout[1] == "" {
				second = first
			} else if first != second {
				d.example = text
			}
			if known > 0 {
				d.recent = append(d.recent, layout)
			}
			d.swapped = append(d.swapped, second)
			return first, nil
		}
	}
	return 0, errNoDate
}

func (d *dates) read(layout, text string) float64 {
	at, err := time.Parse(layout, text)
	if err != nil {
		return math.NaN()
	}
	if !d.seen {
		d.seen, d.origin = true, at
	}
	return at.Sub(d.origin).Seconds()
}

// settle chooses between month first and day first, now that every row is known.
func (d *dates) settle(requests []simulator.Request) error {
	if d.example == "" {
		return nil
	}
	monthFirst, dayFirst, alike := true, true, true
	for i, r := range requests {
		monthFirst, dayFirst = monthFirst && !math.IsNaN(r.Arrival), dayFirst && !math.IsNaN(d.swapped[i])
		alike = alike && math.Abs((r.Arrival-requests[0].Arrival)-(d.swapped[i]-d.swapped[0])) < 1e-3
	}
	switch {
	case monthFirst && (!dayFirst || alike):
		return nil
	case dayFirst && !monthFirst:
		for i := range requests {
			requests[i].Arrival = d.swapped[i]
		}
		return nil
	}
	return fmt.Errorf("in dates such as %.60q the day cannot be told from the month: set --time-layout, such as \"02/01/2006 15:04:05\" for the day first", d.example)
}
