package trace

import (
	"slices"
	"strings"
	"time"
)

// format is what the files of one program do not say of themselves. A flag overrules any part of it.
type format struct {
	// marks are the columns that tell it, as normal writes them. One of the alternatives between bars must be there.
	marks                  []string
	time, duration, rate   string
	timeUnit, durationUnit time.Duration
	// only picks the rows that are requests.
	only map[string]string
	// byEnd means that a request is dated by its end.
	byEnd bool
	// queues means that its column "duration" includes waiting.
	queues bool
	// samples means that a row may stand for several requests, as its itemCount says.
	samples bool
}

// inLog is a mark that every line of an access log has.
const inLog = "(log)"

var formats = []format{
	{ // Envoy and Istio. A log collector may have added a time of its own.
		marks: []string{"starttime", "responseflags|upstreamhost|upstreamcluster|upstreamservicetime|xenvoyupstreamservicetime|" + inLog},
		time:  "start_time", durationUnit: time.Millisecond, queues: true,
	},
	{marks: []string{"upstreamresponsetime|timelocal|timeiso8601"}, byEnd: true, durationUnit: time.Second},                                   // nginx
	{marks: []string{"startutc", "duration"}, time: "StartUTC", durationUnit: time.Nanosecond, queues: true},                                  // Traefik
	{marks: []string{"ts", "request.host", "duration"}, byEnd: true, durationUnit: time.Second, queues: true},                                 // Caddy
	{marks: []string{"startedat", "latencies.proxy"}, time: "started_at", duration: "latencies.proxy", durationUnit: time.Millisecond},        // Kong
	{marks: []string{"targetprocessingtime"}, byEnd: true, durationUnit: time.Second},                                                         // AWS load balancers
	{marks: []string{"timestamp", "elapsed", "label"}, durationUnit: time.Millisecond},                                                        // JMeter
	{marks: []string{"responsetime", "statuscode", "offset"}, time: "offset", durationUnit: time.Second},                                      // hey
	{marks: []string{"attack", "seq", "latency"}, durationUnit: time.Nanosecond},                                                              // Vegeta
	{marks: []string{"usercount", "requests/s"}, rate: "Requests/s", duration: "Total Average Response Time", durationUnit: time.Millisecond}, // Locust
	{ // Application Insights
		marks:        []string{"resultcode", "duration|durationms", "operationname|operationid|itemtype|itemcount"},
		durationUnit: time.Millisecond, queues: true, samples: true,
	},
	{ // k6's CSV
		marks:    []string{"metricname", "metricvalue", "timestamp"},
		duration: "metric_value", durationUnit: time.Millisecond, byEnd: true, only: map[string]string{"metric_name": "http_req_duration"},
	},
	{ // k6's JSON
		marks: []string{"metric", "type", "data.time|data.type"},
		time:  "data.time", duration: "data.value", durationUnit: time.Millisecond, byEnd: true, only: map[string]string{"type": "Point", "metric": "http_req_duration"},
	},
	{marks: []string{"timestamp", "inputlength", "outputlength"}, timeUnit: time.Millisecond}, // Mooncake's traces of LLM requests
}

// formatOf returns the zero format for columns that it does not know.
func formatOf(names []string, isLog bool) format {
	if isLog {
		names = append(slices.Clip(names), inLog)
	}
	for _, f := range formats {
		if !slices.ContainsFunc(f.marks, func(mark string) bool {
			return !slices.ContainsFunc(strings.Split(mark, "|"), func(name string) bool { return slices.Contains(names, name) })
		}) {
			return f
		}
	}
	return format{}
}

func (f format) known() bool { return f.marks != nil }
