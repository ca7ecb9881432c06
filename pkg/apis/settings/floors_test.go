package settings

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestASchedule(t *testing.T) {
	for name, text := range map[string]string{
		"YAML":         "# Office hours\n- start: 0 9 * * MON-FRI\n  duration: 8h\n  timeZone: Europe/Berlin\n  min-scale: 4\n  scale-buffer: 25%\n",
		"JSON":         "[\r\n\t" + `{"start": "0 9 * * 1-5", "duration": "480m", "timeZone": "Europe/Berlin", "min-scale": 4, "scale-buffer": "25%"}` + "\r\n]",
		"other styles": `[{Start: "0  9 * * 1-5", duration: 8h, time-zone: Europe/Berlin, minScale: "4", scale_buffer: 25 %}]`,
	} {
		s, problems := parse(nil, values{"scale-schedule": text})
		if problems != nil {
			t.Fatalf("%s: %v", name, problems)
		}
		w := s.Floors.Schedule.Windows[0]
		if got := fmt.Sprint(w.Opens.Next(time.Date(2026, 7, 4, 0, 0, 0, 0, time.UTC)), w.Duration, w.MinScale, w.Buffer); got != "2026-07-06 07:00:00 +0000 UTC 8h0m0s 4 {25 true}" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestGauges(t *testing.T) {
	s, problems := parse(values{"scale-on-endpoint": ":8000"}, values{"scale-on": "vllm:num_requests_waiting = 4,\n vllm:kv_cache_usage_perc{a=\"1\", b!=\"\"}=0.8,"})
	if got := fmt.Sprint(s.Floors.ScaleOn, s.Floors.ScaleOn.Gauges[0].Target, s.Floors.ScaleOn.Gauges[1].Target, s.Floors.Endpoint, problems); got != `&{[vllm:num_requests_waiting vllm:kv_cache_usage_perc{a="1",b!=""}]} 4 0.8 {8000 } []` {
		t.Error(got)
	}
}

func TestANearerLevelTurnsAFloorOff(t *testing.T) {
	config := values{"scale-schedule": `[{start: "0 9 * * *", duration: 1h, min-scale: 1}]`, "scale-on": "queue=1"}
	for _, off := range []string{"", "none", "None"} {
		if s, problems := parse(config, values{"scale-schedule": off, "scale-on": off}); s.Floors != (Floors{}) || problems != nil {
			t.Errorf("%q leaves %+v, %v", off, s.Floors, problems)
		}
	}
}

func TestABadFloorNamesItsCause(t *testing.T) {
	window := func(old, updated string) string {
		return "[" + strings.Replace(`{start: "0 9 * * *", duration: 1h, min-scale: 1}`, old, updated, 1) + "]"
	}
	for name, cases := range map[string]map[string]string{
		"scale-schedule": {
			"- start: */5 * * * *":                             "it must be a list of windows",
			`{start: "0 9 * * *", duration: 1h, min-scale: 1}`: "it must be a list of windows",
			window("0 9", "0 0 9"):                             `window 1: start "0 0 9 * * *": it must have five fields`,
			window("0 9 * * *", "TZ=UTC\\t9\\t*\\t*\\t*"):      "it must have five fields",
			window("0 9", "0 25"):                              "above maximum (23)",
			window("0 9", ", 9"):                               "it names no minute",
			window("* * *", "30 2 *"):                          "that day never comes",
			window("1h", "8"):                                  `duration "8": it must be from 1s to 744h`,
			window("1h", "1h, timeZone: Berlin"):               `timeZone "Berlin": it must be an IANA name`,
			window("1h", "1h, timeZone: Local"):                "it must be an IANA name",
			window("min-scale", "max-scale"):                   `"max-scale" is none of start,`,
			window(", min-scale: 1", ""):                       "it needs start, duration, and min-scale or scale-buffer",
			window(": 1}", ": -1}"):                            `min-scale "-1": it must be a whole number`,
			window(": 1}", ": 1, minScale: 2}"):                "min-scale twice",
			window(": 1}", ": 1, scale-buffer: auto}"):         `scale-buffer "auto": it must be a whole number`,
			"[" + strings.Repeat("{},", 33) + "]":              "limit of 32 windows",
			window("1h", "1h"+strings.Repeat(" ", 4000)):       "limit of 4000 bytes",
		},
		"scale-on": {
			"queue": "queue needs a target", "queue=0": "queue needs a target", "queue=NaN": "queue needs a target", "cache=80%": "cache needs a target",
			`queue{a=~"b"}=1`: "a selector has", `queue{a="b"=1`: "no metric's name", "a=1, a=2": "a twice", "a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,i=1": "limit of 8",
		},
		"scale-on-endpoint": {
			"example.com:80/metrics": "without a host", ":80@example.com/": "without a host", "/metrics?a=b": "a port, a path or both",
			":0": "from 1 to 65535", ":70000": "from 1 to 65535", ":8012/metrics": "queue-proxy", ":8022/wait-for-drain": "queue-proxy",
		},
		"service-min-scale": {"-1": "a whole number", "50%": "a whole number"},
	} {
		for value, want := range cases {
			if s, problems := parse(nil, values{name: value}); len(problems) != 1 || !strings.Contains(problems[0].Message, want) || s.Floors != (Floors{}) {
				t.Errorf("%s: %.80q gives %v, want %q", name, value, problems, want)
			}
		}
	}
}
