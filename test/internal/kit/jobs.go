package kit

import (
	"math/rand/v2"
	"time"
)

// Jobs is the outcome of the reference jobs.
type Jobs struct {
	Revision string
	Results  Results
	// MeanPods is how many pods were asked for, on average, while the jobs came.
	MeanPods float64
}

// LongJobs returns jobs of 2 to 40 s that come at random, one in 3 s. They are the same on every call.
func LongJobs(count int) []Arrival {
	random, jobs := rand.New(rand.NewPCG(1, 0)), make([]Arrival, count)
	var at time.Duration
	for i := range jobs {
		jobs[i] = Arrival{at, time.Duration(2000+random.IntN(38_000)) * time.Millisecond}
		at += time.Duration(random.ExpFloat64() * float64(3*time.Second))
	}
	return jobs
}

// ReferenceJobs sends LongJobs to pods that take 5 s to start and serve one at a time, with Knative's default window.
// It counts 100 of them, after 20 that build the load up.
func (s *Space) ReferenceJobs(set Settings) Jobs {
	s.Helper()
	const warmup, counted = 20, 100
	j := Jobs{Revision: s.Deploy(Sleeper(5*time.Second, Settings{"window": Unset}.With(set)))}
	s.AwaitServing(j.Revision)
	jobs, start := LongJobs(warmup+counted), time.Now()
	from, until := start.Add((jobs[warmup-1].At+jobs[warmup].At)/2), start.Add(jobs[len(jobs)-1].At)
	j.Results = s.Replay(Name, jobs).Wait().Since(from)
	for at := from; at.Before(until); at = at.Add(time.Second) {
		j.MeanPods += float64(s.History(j.Revision, at)[0].Asked) / until.Sub(from).Seconds()
	}
	return j
}
