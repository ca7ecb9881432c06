package simulator

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"knative.dev/serving/pkg/apis/autoscaling"
	asconfig "knative.dev/serving/pkg/autoscaler/config"

	"github.com/headroom/headroom/internal/base/minheap"
	"github.com/headroom/headroom/internal/lampyr/governor"
	"github.com/headroom/headroom/internal/lampyr/routers"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/fibers"
)

// LampyrResult is the outcome of a replay on Lampyr, without the warm-up.
type LampyrResult struct {
	Requests int `json:"requests"`
	// Shed found the home full or at its clone rate. Dropped were in flight at a resize, or came during one.
	Shed        int     `json:"shed"`
	Dropped     int     `json:"dropped"`
	LostPercent float64 `json:"lost_percent"`
	// MeanMemoryMiB is what the home reserved.
	MeanMemoryMiB float64 `json:"mean_memory_mib"`
	Changes       int     `json:"changes"`
	FinalLimit    int     `json:"final_limit"`
}

// lampyrReplay has one home and no queue. Its times are seconds from the first arrival.
type lampyrReplay struct {
	options governor.Options
	// governor is nil for a fixed limit, and during a resize.
	governor        *governor.Governor
	governed        bool
	startup, warmup float64

	// running holds each request that has a fiber, by when it ends.
	running        minheap.Heap[Request]
	second         routers.Sample
	servesAt       float64
	tokens, refill float64
	result         LampyrResult
}

// RunLampyr replays the requests on one Lampyr Revision. With the setting
// max-fibers and without Stock it is autoscaled; otherwise max-scale is a fixed limit.
// Startup is the outage of a resize. Of the other Options only Settings, Warmup and Start apply.
func RunLampyr(requests []Request, o Options) (*LampyrResult, error) {
	if len(requests) == 0 {
		return nil, errNoRequests
	}
	annotations, err := o.annotations()
	if err = cmp.Or(err, checkRequests(requests), o.check(requests[len(requests)-1].Arrival-requests[0].Arrival)); err != nil {
		return nil, err
	}
	r := &lampyrReplay{startup: o.Startup.Seconds(), warmup: o.Warmup.Seconds(), servesAt: math.Inf(-1), tokens: fibers.ClonesPerSecond}
	r.options = governor.Options{Limit: governor.DefaultLimit, Annotations: annotations, Calm: governor.DefaultCalm}
	r.options.Knative, _ = asconfig.NewConfigFromMap(nil)
	if r.options.Settings, err = o.settings(annotations); err != nil {
		return nil, err
	}
	if limit, err := strconv.ParseInt(autoscaling.MaxScaleAnnotation.Value(annotations), 10, 32); err == nil && limit > 0 {
		r.options.Limit = int32(limit)
	}
	r.governed = annotations[settings.Prefix+"max-fibers"] != "" && !o.Stock

	origin, second, memorySamples := requests[0].Arrival, 0.0, 0.0
	for _, request := range requests {
		request.Arrival -= origin
		for ; second <= request.Arrival; second++ {
			r.everySecond(second)
			if second >= math.Floor(r.warmup) {
				memorySamples++
				r.result.MeanMemoryMiB += float64(fibers.LampyrSizing().For(r.options.Limit).Memory >> 20)
			}
		}
		r.arrive(request)
	}
	r.result.MeanMemoryMiB /= memorySamples
	r.result.LostPercent = 100 * float64(r.result.Shed+r.result.Dropped) / float64(r.result.Requests)
	r.result.FinalLimit = int(r.options.Limit)
	return &r.result, nil
}

func (r *lampyrReplay) finishUntil(now float64) {
	for r.running.Least() <= now {
		r.second.Served++
		r.second.ServedSeconds += r.running.Pop().Duration
	}
}

func (r *lampyrReplay) count(counter *int, request Request) {
	if request.Arrival >= r.warmup {
		*counter++
	}
}

func (r *lampyrReplay) arrive(request Request) {
	now := request.Arrival
	r.finishUntil(now)
	r.count(&r.result.Requests, request)
	if now < r.servesAt {
		r.count(&r.result.Dropped, request)
		return
	}
	// A Clone that is refused as full has spent its token too. The router's retries are not modelled.
	r.tokens, r.refill = min(r.tokens+(now-r.refill)*fibers.ClonesPerSecond, fibers.ClonesPerSecond), now
	limited := r.tokens < 1
	if !limited {
		r.tokens--
	}
	if limited || r.running.Len() >= int(r.options.Limit) {
		r.second.Shed++
		r.count(&r.result.Shed, request)
		return
	}
	r.running.Push(now+request.Duration, request)
}

func (r *lampyrReplay) everySecond(now float64) {
	r.finishUntil(now)
	sample := r.second
	sample.InFlight, sample.Busy, r.second = float64(r.running.Len()), float64(r.running.Len()), routers.Sample{}
	if !r.governed || now < r.servesAt+governor.Aftermath.Seconds() {
		return
	}
	clock := epoch.Add(time.Duration(now) * time.Second)
	if r.governor == nil {
		r.governor = governor.New(r.options, clock)
	}
	if choice := r.governor.Observe(sample, clock); choice.To != r.options.Limit {
		r.options.Limit, r.governor, r.servesAt = choice.To, nil, now+r.startup
		r.count(&r.result.Changes, Request{Arrival: now})
		for r.running.Len() > 0 {
			r.count(&r.result.Dropped, r.running.Pop())
		}
	}
}
