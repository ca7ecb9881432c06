package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// Name is what messages call the file at a path.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// ReadFiles reads each file in its own format, and merges them. The path - stands for input. An error names its file.
func ReadFiles(paths []string, input io.Reader, o Options) (*Trace, error) {
	var sofar tally
	var parts []*Trace
	var empty []error
	var warnings []string
	var dated, undated string
	for _, path := range paths {
		name := Name(path)
		part, err := sofar.readFile(path, input, o)
		if errors.Is(err, ErrEmpty) { // Such as one of several pods' logs.
			empty = append(empty, fmt.Errorf("%s: %w", name, err))
			warnings = append(warnings, empty[len(empty)-1].Error())
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if part.Start.IsZero() {
			undated = name
		} else {
			dated = name
		}
		if dated != "" && undated != "" {
			return nil, fmt.Errorf("%s has dates, and %s only seconds from an unknown start: files of --trace need one clock", dated, undated)
		}
		for _, warning := range part.Warnings {
			if len(paths) > 1 {
				warning = name + ": " + warning
			}
			warnings = append(warnings, warning)
		}
		parts, sofar.requests = append(parts, part), sofar.requests+len(part.Requests)
	}
	if parts == nil {
		return nil, errors.Join(empty...)
	}
	merged, err := Merge(parts)
	if err == nil {
		merged.Warnings = warnings
	}
	return merged, err
}

// readFile refuses a file that is too large without reading it.
func (sofar *tally) readFile(path string, input io.Reader, o Options) (*Trace, error) {
	if path == "-" {
		return sofar.read(input, o)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // The caller names the file.
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && sofar.bytes+info.Size() > MostBytes {
		return nil, ErrTooLarge
	}
	return sofar.read(file, o)
}

// Merge puts traces on the clock of the earliest, and uses them up. All or none must have dates. It leaves their warnings out.
func Merge(parts []*Trace) (*Trace, error) {
	if len(parts) == 1 {
		parts[0].Warnings = nil
		return parts[0], nil
	}
	earliest := slices.MinFunc(parts, func(a, b *Trace) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Requests[0].Arrival, b.Requests[0].Arrival))
	})
	merged, origin := &Trace{Start: earliest.Start}, earliest.Requests[0].Arrival
	if earliest.Services != nil {
		merged.Services = map[string][]simulator.Request{}
	}
	for _, part := range parts {
		if !part.Start.IsZero() {
			part.shift(origin - part.Requests[0].Arrival + part.Start.Sub(merged.Start).Seconds())
		}
		merged.Requests, merged.Drawn = append(merged.Requests, part.Requests...), merged.Drawn || part.Drawn
		for name, requests := range part.Services {
			merged.Services[name] = append(merged.Services[name], requests...)
		}
	}
	if len(merged.Services) > MostServices {
		return nil, ErrTooManyServices
	}
	for _, requests := range merged.lists() {
		sort(requests)
	}
	return merged, nil
}

func (t *Trace) shift(seconds float64) {
	for _, requests := range t.lists() {
		for i := range requests {
			requests[i].Arrival = toMicroseconds(requests[i].Arrival + seconds)
		}
	}
}
