// Package trace reads a trace of requests from CSV or JSON lines.
package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// The limits on a trace.
const (
	MostRequests = 10_000_000
	MostBytes    = 2 << 30
	longestLine  = 1 << 20
)

// ErrTooLarge is the error for a trace beyond the limits.
var ErrTooLarge = errors.New("the trace is larger than the limit of 10 million requests or 2 GiB")

// Options say how to read a trace. The zero value reads the columns time and duration, in seconds.
type Options struct {
	TimeColumn, DurationColumn string
	// TimeUnit and DurationUnit are for plain numbers.
	TimeUnit, DurationUnit time.Duration
	// TimeLayout is a layout of Go's time package, for dates that are not recognised or are ambiguous.
	TimeLayout string
	// DecimalMark is '.' or ',', or 0 to go by the file.
	DecimalMark byte
	// With no duration column, these turn the token counts of the Azure LLM traces into durations.
	ContextTokenCost, GeneratedTokenCost time.Duration
}

// DefaultOptions returns the costs per token that the docs' figures assume.
func DefaultOptions() Options {
	return Options{ContextTokenCost: 200 * time.Microsecond, GeneratedTokenCost: 30 * time.Millisecond}
}

// Read returns the requests in order of arrival. Dates become seconds from the earliest.
func Read(source io.Reader, o Options) ([]simulator.Request, error) {
	limited := &io.LimitedReader{R: source, N: MostBytes + 1}
	text := bufio.NewReaderSize(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)), longestLine)
	start, _ := text.Peek(4096) // A read error comes again below.
	t := newTable(o)
	var err error
	switch start = bytes.TrimSpace(start); {
	case bytes.IndexByte(start, 0) >= 0:
		err = errors.New("the trace is not text: unpack it, or save it as CSV in UTF-8")
	case bytes.HasPrefix(start, []byte("{")):
		err = t.readJSONLines(text)
	case bytes.HasPrefix(bytes.TrimSpace(bytes.TrimPrefix(start, []byte("["))), []byte("{")):
		err = errors.New("the trace is a JSON array: give one object a line, as jq -c '.[]' writes them")
	default:
		err = t.readCSV(text)
	}
	if limited.N <= 0 {
		return nil, ErrTooLarge
	}
	if err == nil {
		err = t.finish()
	}
	if err != nil {
		return nil, err
	}
	sort(t.requests)
	if first := t.requests[0].Arrival; t.dates.seen {
		for i := range t.requests {
			t.requests[i].Arrival = toMicroseconds(t.requests[i].Arrival - first)
		}
	}
	return t.requests, nil
}

// sort breaks ties by duration, so that the order of the rows never matters.
func sort(requests []simulator.Request) {
	slices.SortFunc(requests, func(a, b simulator.Request) int {
		return cmp.Or(cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Duration, b.Duration))
	})
}

// ReadFile is Read for a file. It refuses one that is too large without reading it.
func ReadFile(path string, o Options) ([]simulator.Request, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // The caller names the file.
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MostBytes {
		return nil, ErrTooLarge
	}
	return Read(file, o)
}

// Multiply returns each request so many times, spread over a second. That keeps the trace's shape, noise included.
func Multiply(requests []simulator.Request, times int) ([]simulator.Request, error) {
	if times == 1 {
		return requests, nil
	}
	if len(requests) > MostRequests/times {
		return nil, ErrTooLarge
	}
	multiplied := make([]simulator.Request, 0, times*len(requests))
	for _, request := range requests {
		for i := range times {
			multiplied = append(multiplied, simulator.Request{Arrival: request.Arrival + float64(i)/float64(times), Duration: request.Duration})
		}
	}
	sort(multiplied)
	return multiplied, nil
}

//go:embed bundled/*.csv.gz
var bundled embed.FS

// Bundled returns one of the Azure LLM inference traces: conv or code.
func Bundled(name string, o Options) ([]simulator.Request, error) {
	packed, err := bundled.ReadFile("bundled/" + name + ".csv.gz")
	if err != nil {
		return nil, fmt.Errorf("there is no bundled trace %q: use conv or code", name)
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return Read(text, o)
}
