// Package trace reads a trace of requests from a table, an access log or counts.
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
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/andybalholm/crlf"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// The limits on a trace.
const (
	MostRequests = 10_000_000
	MostBytes    = 2 << 30
	MostServices = 1000
	longestLine  = 1 << 20
)

// ErrTooLarge is the error for a trace beyond the limits.
var ErrTooLarge = errors.New("the trace is larger than the limit of 10 million requests or 2 GiB")

// ErrEmpty is what an error wraps if the source could be read, but has no request.
var ErrEmpty = errors.New("no request")

// Trace is what was read.
type Trace struct {
	// Requests are in order of arrival. Dates have become seconds from the earliest.
	Requests []simulator.Request
	// Services has the same requests by their Service's name, if the source tells Services apart. Each has one at least.
	Services map[string][]simulator.Request
	// Start is the date of the first arrival, or zero if the source has none.
	Start time.Time
	// Drawn means that the source had counts or a sample, and the arrivals were drawn with Seed.
	Drawn bool
	// Warnings tell what was left out, and what may have been misread.
	Warnings []string
}

// Options say how to read a trace. The zero value reads the columns time and duration, in seconds.
type Options struct {
	TimeColumn, DurationColumn string
	// With a CountColumn or a RateColumn, a row is a sample of the load and not a request.
	CountColumn, RateColumn string
	// Duration, if not 0, is every request's.
	Duration time.Duration
	// Where keeps only the rows whose fields have these values.
	Where map[string]string
	// GroupBy is the column that names each row's Service.
	GroupBy string
	// TimeUnit and DurationUnit are for plain numbers.
	TimeUnit, DurationUnit time.Duration
	// TimeLayout is a layout of Go's time package, for dates that are not recognised or are ambiguous.
	TimeLayout string
	// DecimalMark is '.' or ',', or 0 to go by the file.
	DecimalMark byte
	// ContextTokenColumn and GeneratedTokenColumn count tokens, whose costs then give the durations. So do the usual such columns, in a file without durations.
	ContextTokenColumn, GeneratedTokenColumn string
	ContextTokenCost, GeneratedTokenCost     time.Duration
}

// DefaultOptions returns the costs per token that the docs' figures assume.
func DefaultOptions() Options {
	return Options{ContextTokenCost: 200 * time.Microsecond, GeneratedTokenCost: 30 * time.Millisecond}
}

// Read takes CSV, JSON or an access log, plain or in gzip.
func Read(source io.Reader, o Options) (*Trace, error) { return new(tally).read(source, o) }

// tally is what has been read so far, since the limits are on all files together.
type tally struct {
	files, requests int
	bytes           int64
}

func (sofar *tally) read(source io.Reader, o Options) (*Trace, error) {
	packed := bufio.NewReader(source)
	source = packed
	if magic, _ := packed.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if source, err = gzip.NewReader(packed); err != nil {
			return nil, fmt.Errorf("unpacking it: %w", err)
		}
	}
	limited := &io.LimitedReader{R: source, N: MostBytes + 1 - sofar.bytes}
	text := bufio.NewReaderSize(transform.NewReader(limited, transform.Chain(unicode.BOMOverride(transform.Nop), new(crlf.Normalize))), longestLine)
	head, err := text.Peek(longestLine)
	t, isText := newTable(o, *sofar), strings.HasPrefix(http.DetectContentType(head), "text/")
	switch head = bytes.TrimSpace(head); {
	case err != nil && !errors.Is(err, io.EOF):
	case spreadJSON.Match(head):
		t.isLog = bytes.Contains(head, []byte(`"httpRequest"`))
		err = t.readJSONValues(text, head[0] == '[')
	case isLog(head):
		err = t.readLog(text)
	case bytes.HasPrefix(head, []byte("{")):
		err = eachLine(text, func(_ int, line []byte) error { return t.addObject(line) })
	default:
		err = t.readCSV(text)
	}
	sofar.files, sofar.bytes = sofar.files+1, MostBytes+1-limited.N
	switch {
	case limited.N <= 0:
		return nil, ErrTooLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("the file is cut short: %w", err)
	case t.columns == nil && !isText:
		return nil, errors.New("the trace is not text: unpack it, or save it as CSV in UTF-8")
	case err != nil:
		return nil, err
	}
	return t.finish()
}

// sort breaks ties by duration, so that the order of the rows never matters.
func sort(requests []simulator.Request) {
	slices.SortFunc(requests, func(a, b simulator.Request) int {
		return cmp.Or(cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Duration, b.Duration))
	})
}

// lists returns Requests, and each Service's.
func (t *Trace) lists() [][]simulator.Request {
	return append(slices.Collect(maps.Values(t.Services)), t.Requests)
}

// Multiply has each request come so many times, spread over a second. That keeps the trace's shape, noise included.
func (t *Trace) Multiply(times int) error {
	if times == 1 {
		return nil
	}
	if len(t.Requests) > MostRequests/times {
		return ErrTooLarge
	}
	t.Requests = multiply(t.Requests, times)
	for name, requests := range t.Services {
		t.Services[name] = multiply(requests, times)
	}
	return nil
}

func multiply(requests []simulator.Request, times int) []simulator.Request {
	multiplied := make([]simulator.Request, 0, times*len(requests))
	for _, request := range requests {
		for i := range times {
			multiplied = append(multiplied, simulator.Request{Arrival: request.Arrival + float64(i)/float64(times), Duration: request.Duration})
		}
	}
	sort(multiplied)
	return multiplied
}

// BundledPool names the bundled trace that has many Services.
const BundledPool = "functions"

//go:embed bundled/*.csv.gz
var bundled embed.FS

// Bundled returns one of Azure's traces: conv or code, of an LLM's requests, or functions, of many Services' counts.
func Bundled(name string, o Options) (*Trace, error) {
	packed, err := bundled.ReadFile("bundled/" + name + ".csv.gz")
	if err != nil {
		return nil, fmt.Errorf("there is no bundled trace %q: use conv, code or functions", name)
	}
	if name == BundledPool {
		o.TimeColumn, o.CountColumn, o.GroupBy, o.Duration = "second", "requests", "function", cmp.Or(o.Duration, 10*time.Second)
	}
	return Read(bytes.NewReader(packed), o)
}
