package kit

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// Every load ends by itself, whatever becomes of its test.
	longestLoad, mostRequests = 90 * time.Minute, 500_000
	// tolerance is how much longer than its work a request may take without counting as delayed.
	tolerance = 500 * time.Millisecond
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}

// Result is the fate of one request.
type Result struct {
	Sent time.Time
	// Work is how long it was told to sleep, and Took how long the answer took.
	Work, Took time.Duration
	// Server is the answer's body, which names the Revision and Pod, or the fiber.
	Server string
	Err    error
}

// Host returns the host name of one of the namespace's Routes.
func (s *Space) Host(route string) string { return route + "." + s.Namespace + ".svc.cluster.local" }

// Get sends one request through the test ingress.
func (s *Space) Get(ctx context.Context, route string, work time.Duration) (r Result) {
	r = Result{Sent: time.Now(), Work: work}
	defer func() { r.Took = time.Since(r.Sent) }()
	ctx, cancel := context.WithTimeout(ctx, work+5*time.Minute)
	defer cancel()
	request := Must(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/?sleep=%dms", os.Getenv("HEADROOM_INGRESS"), work.Milliseconds()), nil))
	request.Host = s.Host(route)
	if s.AtRandom {
		request.Header.Set("Test-Pick", "random")
	}
	response, err := client.Do(request)
	if r.Err = err; err != nil {
		return r
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if r.Server, r.Err = string(body), err; response.StatusCode != http.StatusOK {
		r.Err = fmt.Errorf("%s: %s", response.Status, strings.TrimSpace(r.Server))
	}
	return r
}

// Load is requests that are sent on a schedule, however long the earlier ones take.
type Load struct {
	stop     context.CancelFunc
	finished sync.WaitGroup

	mu        sync.Mutex
	perSecond float64
	results   []Result
	// queuedAt is when the load began, or when a request that had queued for long was last answered.
	queuedAt time.Time
}

// Arrival is one request of a schedule.
type Arrival struct{ At, Work time.Duration }

// Load sends evenly spaced requests until Stop or the end of the test.
func (s *Space) Load(route string, perSecond float64, work time.Duration) *Load {
	l := &Load{perSecond: perSecond}
	var at time.Duration
	return s.send(l, route, func() (Arrival, bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		at += time.Duration(float64(time.Second) / l.perSecond)
		return Arrival{at, work}, true
	})
}

// Replay sends the arrivals, which must be in order.
func (s *Space) Replay(route string, arrivals []Arrival) *Load {
	return s.send(&Load{}, route, func() (next Arrival, ok bool) {
		if len(arrivals) > 0 {
			next, arrivals, ok = arrivals[0], arrivals[1:], true
		}
		return next, ok
	})
}

func (s *Space) send(l *Load, route string, next func() (Arrival, bool)) *Load {
	schedule, stop := context.WithTimeout(s.Context(), longestLoad)
	l.stop = stop
	start := time.Now()
	l.queuedAt = start
	l.finished.Go(func() {
		for range mostRequests {
			arrival, ok := next()
			if !ok {
				return
			}
			select {
			case <-schedule.Done():
				return
			case <-time.After(time.Until(start.Add(arrival.At))):
			}
			l.finished.Go(func() {
				result := s.Get(s.Context(), route, arrival.Work)
				l.mu.Lock()
				defer l.mu.Unlock()
				if l.results = append(l.results, result); result.Took > result.Work+2*tolerance {
					l.queuedAt = time.Now()
				}
			})
		}
	})
	return l
}

// CalmFor returns an error if a request has been a second late within that time.
func (l *Load) CalmFor(duration time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.queuedAt) < duration {
		return fmt.Errorf("requests have not gone %v without a queue: %v", duration, Results(l.results))
	}
	return nil
}

// SetRate changes the pace of a steady load.
func (l *Load) SetRate(perSecond float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.perSecond = perSecond
}

// Stop sends no more, and returns when all requests have been answered.
func (l *Load) Stop() Results {
	l.stop()
	return l.Wait()
}

// SoFar returns the requests that have been answered.
func (l *Load) SoFar() Results {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.results)
}

// Wait returns when the schedule has ended and all requests have been answered.
func (l *Load) Wait() Results {
	l.finished.Wait()
	return l.results
}

// Results are the fates of many requests.
type Results []Result

// Between returns those that were sent from a time on, for a while.
func (r Results) Between(from time.Time, length time.Duration) Results {
	return r.Where(func(x Result) bool { return !x.Sent.Before(from) && x.Sent.Before(from.Add(length)) })
}

// Since returns those that were sent from a time on.
func (r Results) Since(from time.Time) Results { return r.Between(from, longestLoad) }

// Where returns those that pass a test.
func (r Results) Where(keep func(Result) bool) Results {
	return slices.DeleteFunc(slices.Clone(r), func(x Result) bool { return !keep(x) })
}

// Failed returns those that got no 200.
func (r Results) Failed() Results { return r.Where(func(x Result) bool { return x.Err != nil }) }

// Delayed returns those that failed, or took half a second more than their work.
func (r Results) Delayed() Results { return r.Waited(tolerance) }

// Waited returns those that failed, or took so much more than their work.
func (r Results) Waited(over time.Duration) Results {
	return r.Where(func(x Result) bool { return x.Err != nil || x.Took > x.Work+over })
}

// P99 returns the time within which 99% were answered.
func (r Results) P99() time.Duration {
	if len(r) == 0 {
		return 0
	}
	sorted := slices.SortedFunc(slices.Values(r), func(a, b Result) int { return int(a.Took - b.Took) })
	return sorted[(len(r)*99+99)/100-1].Took
}

func (r Results) String() string {
	text := fmt.Sprintf("%d requests, %d delayed, %d failed, p99 %.2f s", len(r), len(r.Delayed()), len(r.Failed()), r.P99().Seconds())
	if failed := r.Failed(); len(failed) > 0 {
		text += fmt.Sprintf(" (first failure, sent at %s: %v)", failed[0].Sent.UTC().Format("15:04:05.0"), failed[0].Err)
	}
	return text
}
