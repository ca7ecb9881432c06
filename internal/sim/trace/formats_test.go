package trace

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

func file(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// thrice fills the seconds 0, 1 and 3 into a line.
func thrice(line string) string {
	return fmt.Sprintf(line+"\n", 0) + fmt.Sprintf(line+"\n", 1) + fmt.Sprintf(line+"\n", 3)
}

func TestWhatOtherProgramsWrite(t *testing.T) {
	const nginx = `10.0.0.1 - - [02/Mar/2026:09:00:0%d +0000] "GET /a HTTP/1.1" 200 59 "-" "curl/8"`
	for name, c := range map[string]struct {
		text string
		Options
		requests       int
		span, duration float64
	}{
		"JMeter":                  {file(t, "jmeter-fast.jtl"), Options{}, 4, 2.9, 0.006},
		"JMeter's transactions":   {"timeStamp,elapsed,label,responseMessage\n" + thrice("177244200%d000,6,a,OK") + `1772442000000,18,all,"Number of samples in transaction : 3"`, Options{}, 3, 3, 0.006},
		"JMeter's redirects":      {"timeStamp,elapsed,label,responseMessage\n" + thrice("177244200%d000,6,a,OK\n177244200%[1]d000,1,a-0,OK\n177244200%[1]d000,5,a-1,OK"), Options{}, 3, 3, 0.006},
		"JMeter's numbered steps": {"timeStamp,elapsed,label,responseMessage\n1772442000000,6,a,OK\n1772442003000,6,a-1,OK", Options{}, 2, 3, 0.006},
		"nginx with a time":       {thrice(nginx + ` "-" 0.250`), Options{}, 3, 3, 0.25},
		"nginx with two times":    {thrice(nginx + ` 0.260 0.250 .`), Options{}, 3, 3, 0.25},
		"nginx with named times":  {thrice(nginx + ` rt=0.260 uct="0.001" uht="0.100" urt="0.250"`), Options{}, 3, 3, 0.25},
		"Caddy":                   {`{"ts":1772441000,"msg":"up"}` + "\n" + thrice(`{"ts":177244200%d.5,"msg":"handled request","request":{"host":"a"},"duration":0.25}`), Options{}, 3, 3, 0.25},
		"Azure's workspace":       {"TimeGenerated [UTC],DurationMs\n" + thrice(`"3/14/2026, 9:00:0%d.000 AM",8`), Options{}, 3, 3, 0.008},
		"k6's CSV":                {file(t, "k6.csv"), Options{}, 3, 3, 0.0124},
		"k6's CSV, with flags":    {file(t, "k6.csv"), Options{DurationColumn: "metric_value", DurationUnit: time.Millisecond}, 3, 3, 0.0124},
		"k6's other metric":       {file(t, "k6.csv"), Options{Where: map[string]string{"metric_name": "http_req_waiting"}}, 3, 3, 0.0119},
		"k6's JSON":               {file(t, "k6.jsonl"), Options{}, 3, 3, 0.1205},
		"k6's JSON, with flags":   {file(t, "k6.jsonl"), Options{TimeColumn: "data.time", DurationColumn: "data.value", Where: map[string]string{"type": "Point"}}, 3, 3, 0.1205},
		"lines of another shape":  {`{"kind": "note"}` + "\n" + thrice(`{"kind": "call", "time": %d, "duration": 2}`), Options{Where: map[string]string{"kind": "call"}}, 3, 3, 2},
		"hey":                     {"response-time,DNS,status-code,offset\n" + thrice("0.25,0,200,%d"), Options{}, 3, 3, 0.25},
		"Vegeta":                  {thrice(`{"attack":"","seq":1,"code":200,"timestamp":"2026-03-02T09:00:0%dZ","latency":250000000}`), Options{}, 3, 3, 0.25},
		"Vegeta's CSV":            {thrice(`177244200%d000000000,200,250000000,0,2,,b2s=,,1,GET,http://app/,QQ==`), Options{}, 3, 3, 0.25},
		"nginx's JSON":            {file(t, "nginx-retry.jsonl"), Options{}, 3, 3, 0.249},
		"ingress-nginx":           {"I0302 controller started\n" + file(t, "ingress-nginx.log"), Options{}, 3, 3, 0.249},
		"ingress-nginx's tries":   {thrice(nginx + ` 89 0.250 [app-80] [] 10.1.0.5:80, 10.1.0.6:80 0, 59 0.001, 0.248 502, 200 abc`), Options{}, 3, 3, 0.248},
		"nginx without times":     {thrice(nginx), Options{Duration: 2 * time.Second}, 3, 3, 2},
		"many in a second":        {strings.Repeat(thrice(nginx), 4), Options{Duration: 2 * time.Second}, 12, 3.75, 2},
		"Traefik's text":          {thrice(nginx + ` 7 "app@kubernetes" "http://10.1.0.5:80" 250ms`), Options{}, 3, 3, 0.25},
		"Traefik's JSON":          {thrice(`{"StartUTC":"2026-03-02T09:00:0%dZ","time":"2026-03-02T09:01:00Z","Duration":260000000,"OriginDuration":250000000}`), Options{}, 3, 3, 0.25},
		"Kong":                    {thrice(`{"started_at":177244200%d000,"latencies":{"proxy":250,"request":260}}`), Options{}, 3, 3, 0.25},
		"an AWS load balancer": {
			thrice(`https 2026-03-02T09:00:0%d.1Z app/lb/50dc 192.0.2.1:2817 10.0.0.1:80 0.000 0.250 0.000 200 200 34 366 "GET https://a.example.com:443/ HTTP/1.1" "curl/8" - -`) +
				`http 2026-03-02T09:00:09.1Z app/lb/50dc 192.0.2.1:2817 - -1 -1 -1 301 - 34 366 "GET http://a.example.com:80/ HTTP/1.1" "curl/8" - -`, Options{}, 3, 3, 0.25,
		},
		"Cloud Run": {
			"[" + thrice(`{"timestamp":"2026-03-02T09:00:0%dZ","httpRequest":{"latency":"0.25s"}},`) + `{"timestamp":"2026-03-02T09:00:09Z","textPayload":"up"}]`, Options{}, 3, 3, 0.25,
		},
		"Application Insights":     {"timestamp [UTC],duration,resultCode,operation_Name\n" + thrice(`"3/2/2026, 9:00:0%d.000 AM",8,200,GET /`), Options{}, 3, 3, 0.008},
		"Mooncake":                 {file(t, "ms-from-zero.jsonl"), Options{Duration: 5 * time.Second}, 6, 6, 5},
		"tokens":                   {file(t, "tokens.csv"), DefaultOptions(), 2, 4, 1.88},
		"tokens by name":           {"time,in,out,duration\n" + thrice("%d,1,2,9"), Options{ContextTokenColumn: "in", GeneratedTokenColumn: "out", GeneratedTokenCost: time.Second}, 3, 3, 2},
		"a day beside its time":    {"date,time,duration\n2026-03-02,23:59:59,1\n2026-03-03,00:00:02,1", Options{}, 2, 3, 1},
		"a total without a time":   {"app,time,duration\n" + thrice("a,%d,2") + "Total,,6", Options{}, 3, 3, 2},
		"a total below the others": {"time,duration\n" + thrice("%d,2") + "Total,6", Options{}, 3, 3, 2},
	} {
		got, err := Read(strings.NewReader(c.text), c.Options)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if s := got.Summary(); s.Requests != c.requests || math.Abs(s.SpanSeconds-c.span) > 1e-3 || math.Abs(s.MedianDurationSeconds-c.duration) > 1e-6 {
			t.Errorf("%s gives %v, want %d in %v s, of %v s", name, s, c.requests, c.span, c.duration)
		}
	}
}

func TestSeriesOfRates(t *testing.T) {
	each := func(step int, row func(at int) string) (text string) {
		for at := 0; at < 1200; at += step {
			text += row(at)
		}
		return text
	}
	pod := func(name string, step, offset, rate int) string {
		return each(step, func(at int) string { return fmt.Sprintf("%s,%d,%d\n", name, at+offset, rate) })
	}
	const header = "pod,time,Value\n"
	for name, c := range map[string]struct {
		text, column string
		want         float64
	}{
		"sampled at different moments":  {file(t, "series-offset.csv"), "Value", 20},
		"a clock that drifts":           {file(t, "locust-drift.csv"), "Requests/s", 1000},
		"by address":                    {header + pod("10.0.0.1", 30, 0, 10) + pod("10.0.0.2", 30, 7, 10) + pod("10.0.0.3", 30, 9, 10), "Value", 30},
		"with different steps":          {header + pod("a", 10, 0, 10) + pod("b", 60, 3, 10), "Value", 20},
		"beside their total":            {header + pod("a", 30, 0, 10) + pod("b", 30, 0, 10) + pod("Total", 30, 0, 20), "Value", 20},
		"beside a total in other words": {header + pod("a", 30, 0, 10) + pod("all-minilm", 30, 0, 10) + pod("All pods", 30, 0, 20), "Value", 20},
		"with a name like a total's":    {header + pod("a", 30, 0, 10) + pod("all-minilm", 30, 0, 10), "Value", 20},
		"in a histogram's buckets":      {header + pod("0.5", 30, 0, 10) + pod("1", 30, 0, 15) + pod("+Inf", 30, 0, 20), "Value", 20},
		"with remarks":                  {header + each(10, func(at int) string { return fmt.Sprintf("%c,%d,10\n", 'a'+at*at%7%2, at) }), "Value", 10},
		"with a pause":                  {header + pod("a", 30, 0, 10) + pod("a", 30, 2400, 10), "Value", 20.0 / 3},
	} {
		got, err := Read(strings.NewReader(c.text), Options{RateColumn: c.column, Duration: time.Second})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if s := got.Summary(); math.Abs(s.RequestsPerSecond/c.want-1) > 0.04 {
			t.Errorf("%s gives %v, want %.1f a second", name, s, c.want)
		}
	}
	if _, err := Read(strings.NewReader("metric,time,n\nrequests,0,1\ncpu,0,9\nrequests,1,1"), Options{RateColumn: "n", Duration: 1}); err == nil || !strings.Contains(err.Error(), `--where "metric=requests"`) {
		t.Errorf("Two metrics give %v", err)
	}
}

func TestWarningsOfWhatIsAddedOrSampled(t *testing.T) {
	rates, counter := Options{RateColumn: "n", Duration: 1}, "time,n_total\n"
	for i := range 20 {
		counter += fmt.Sprintln(i, ",", 100+i)
	}
	for want, c := range map[string]struct {
		text string
		Options
	}{
		"added up 2 series":       {"time,series,n\n0,requests,2\n0,latency,30\n9,requests,2\n9,latency,30", rates},
		"like a counter's total":  {counter, Options{RateColumn: "n_total", Duration: 1}},
		"set --multiply 5":        {"time,duration,itemCount\n" + thrice("%d,2,5"), Options{}},
		"with --where service=HO": {"time,duration,service\n0,1,a\n1,1,b", Options{}},
	} {
		if got, err := Read(strings.NewReader(c.text), c.Options); err != nil || !strings.Contains(fmt.Sprint(got.Warnings), want) {
			t.Errorf("Got %v and %v, want %q", got, err, want)
		}
	}
}

func TestASampledLogStandsForAllItsRequests(t *testing.T) {
	// Two rows a second, around a pause of an hour. Half stand for 9 requests, and half for one.
	text := rows("timestamp,duration,resultCode,operation_Name,itemCount", func(i int, at, _ float64) string {
		return fmt.Sprintf("%.3f,2000,200,%c,%d", at+float64(i/1000*3600), 'a'+i%2, 1+8*(i%2))
	})
	for _, groupBy := range []string{"", "operation_Name"} {
		got, err := Read(strings.NewReader(text), Options{GroupBy: groupBy})
		if err != nil {
			t.Fatal(err)
		}
		if len(got.Requests) != 10_000 || groupBy != "" && len(got.Services["b"]) != 9000 || !strings.Contains(fmt.Sprint(got.Warnings), "for 10000 requests") {
			t.Errorf("Got %v and %q, want 10,000 requests", got.Summary(), got.Warnings)
		}
		var pause, variance float64
		var inStep [470]float64
		for i, r := range got.Requests {
			pause = max(pause, r.Arrival-got.Requests[max(i-1, 0)].Arrival)
			inStep[int(r.Arrival/10)]++
		}
		for _, count := range inStep[:45] {
			variance += (count - 100) * (count - 100) / 45
		}
		if pause < 3600 || variance > 150 {
			t.Errorf("The pause lasts %.0f s, and the counts in 10 s vary by %.0f; want an hour, and about their mean of 100", pause, variance)
		}
	}
	if _, err := Read(strings.NewReader("timestamp,duration,resultCode,itemType,itemCount\n"+thrice("%d,2,200,request,4000000")), Options{}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("12 million requests give %v", err)
	}
}

func TestDates(t *testing.T) {
	want := time.Date(2026, 3, 14, 15, 4, 5, 0, time.UTC)
	for _, text := range []string{
		"2026-03-14T15:04:05Z", "2026-3-14 16:04:05+01", "2026/03/14 15:04:05 UTC", "2026.03.14 15:04:05", "14.03.2026 15:04:05", "14.3.26 15:04:05", "14/03/2026, 15:04:05",
		"3/14/26 3:04:05 pm", "14-03-2026 15:04:05", "14/Mar/2026:16:04:05 +0100", "14-Mar-26 15:04:05", "March 14, 2026 3:04:05 PM", "Sat, 14 Mar 2026 15:04:05 GMT", "20260314150405",
	} {
		if got, err := Read(strings.NewReader(fmt.Sprintf("time,duration\n%q,1\n%[1]q,1", text)), Options{}); err != nil || !got.Start.Equal(want) || got.Requests[1].Arrival != 0 {
			t.Errorf("%s gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"3/14/2026 4:04:05 PM +01:00", "Mar 14 15:04:05", "1.5.3"} {
		if _, err := Read(strings.NewReader("time,duration\n"+text+",1"), Options{}); err == nil || !strings.Contains(err.Error(), "--time-layout") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestAnEndlessRowIsRefusedEarly(t *testing.T) {
	for _, row := range []string{strings.Repeat("1", 32<<20), `"` + strings.Repeat("\n", 32<<20)} {
		text := strings.NewReader("time,duration\n0,1\n" + row)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Read(text, Options{})
		if runtime.ReadMemStats(&after); err == nil || !strings.Contains(err.Error(), "line 3: it is longer than the limit") || after.TotalAlloc-before.TotalAlloc > 32<<20 {
			t.Errorf("It gives %v, after %d bytes", err, after.TotalAlloc-before.TotalAlloc)
		}
	}
}
