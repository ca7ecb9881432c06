package trace

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/araddon/dateparse"

	"github.com/headroom/headroom/internal/sim/simulator"
)

var (
	errNoDate = errors.New("is no number or known form of date: set --time-layout")

	numericDay = regexp.MustCompile(`^(\d{1,4})([./-])(\d\d?)[./-](\d{1,4}),? (.*)`)
	// dateparse takes the offset in 3:04 PM +01:00 for a month.
	offsetAfterPM = regexp.MustCompile(`[AP]M ?[+-]`)
)

// dates reads the dates of one file. Only the time between them matters, so one without a zone is taken as UTC.
type dates struct {
	// layout is the user's, or else that of the last date with one reading, which saves the time to find it.
	layout string
	given  bool
	seen   bool
	// origin is the first date, from which the others are counted.
	origin time.Time
	// dayFirst holds each row's time as read with the day before the month, or NaN where that is impossible.
	dayFirst []float64
	// ambiguous is a date whose two readings differ, if there was one.
	ambiguous string
}

// parse returns the seconds from the first date, read with the month before the day, or NaN if only the other order is possible.
func (d *dates) parse(text string) (float64, error) {
	text = strings.ToUpper(text)
	monthFirst := d.since(time.Parse(d.layout, text))
	dayFirst := monthFirst
	if math.IsNaN(monthFirst) && !d.given && !offsetAfterPM.MatchString(text) {
		monthFirst, dayFirst = d.readings(text)
	}
	if math.IsNaN(monthFirst) && math.IsNaN(dayFirst) {
		return 0, errNoDate
	} else if monthFirst != dayFirst {
		d.ambiguous = text
	}
	d.dayFirst = append(d.dayFirst, dayFirst)
	return monthFirst, nil
}

// readings differ only for the likes of 03/04/2026. With points, the day comes first.
func (d *dates) readings(text string) (monthFirst, dayFirst float64) {
	read := func(text string) float64 { return d.since(dateparse.ParseIn(text, time.UTC)) }
	day := numericDay.FindStringSubmatch(text)
	if day == nil || len(day[1]) == 4 && day[2] != "." {
		d.layout, _ = dateparse.ParseFormat(text)
		only := read(text)
		return only, only
	}
	inOrder := func(first, second string) float64 { return read(first + "/" + second + "/" + day[4] + " " + day[5]) }
	switch {
	case len(day[1]) == 4:
		dayFirst = inOrder(day[1], day[3])
	case day[2] == ".":
		dayFirst = inOrder(day[3], day[1])
	default:
		return inOrder(day[1], day[3]), inOrder(day[3], day[1])
	}
	return dayFirst, dayFirst
}

func (d *dates) since(at time.Time, err error) float64 {
	if err != nil || at.Year() == 0 && !d.given {
		return math.NaN()
	}
	if !d.seen {
		d.seen, d.origin = true, at
	}
	return at.Sub(d.origin).Seconds()
}

// settle chooses between month first and day first, now that every row is known. If both fit all rows,
// it refuses the file, unless both give the same times between the rows.
func (d *dates) settle(requests []simulator.Request) error {
	if d.ambiguous == "" {
		return nil
	}
	monthFirst, dayFirst, alike := true, true, true
	for i, r := range requests {
		monthFirst, dayFirst = monthFirst && !math.IsNaN(r.Arrival), dayFirst && !math.IsNaN(d.dayFirst[i])
		alike = alike && math.Abs((r.Arrival-requests[0].Arrival)-(d.dayFirst[i]-d.dayFirst[0])) < 1e-3
	}
	switch {
	case monthFirst && (!dayFirst || alike):
		return nil
	case dayFirst && !monthFirst:
		for i := range requests {
			requests[i].Arrival = d.dayFirst[i]
		}
		return nil
	}
	return fmt.Errorf("in dates such as %.60q the day cannot be told from the month: set --time-layout, such as \"02/01/2006 15:04:05\" for the day first", d.ambiguous)
}
