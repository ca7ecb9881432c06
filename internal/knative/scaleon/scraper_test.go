package scaleon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/pkg/apis/settings"
)

var queue = []settings.Gauge{{Name: "vllm:num_requests_waiting", Target: 4}}

const sound = `# HELP vllm:num_requests_waiting Number of requests currently waiting.
# TYPE vllm:num_requests_waiting gauge
vllm:num_requests_waiting{engine="0",model_name="a } b"} 3.0
vllm:num_requests_waiting{engine="1",model_name="a } b"} 4e0 1700000000000
vllm:num_requests_waiting_by_reason{reason="capacity"} 100
`

// podOf returns a pod whose serving port is a server's.
func podOf(t *testing.T, handler http.HandlerFunc) *corev1.Pod {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	ports := []corev1.ContainerPort{{Name: "user-port", ContainerPort: int32(server.Listener.Addr().(*net.TCPAddr).Port)}}
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}, {Ports: ports}}}, Status: corev1.PodStatus{PodIP: "127.0.0.1"}}
}

func TestAnswers(t *testing.T) {
	text := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/metrics" {
				_, _ = io.WriteString(w, body)
			}
		}
	}
	endless := func(line string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(line, 100))
			}
		}
	}
	const name = "vllm:num_requests_waiting"
	for title, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"two engines":          {text(sound), "7 <nil>"},
		"no type, and CRLF":    {text("other 1\r\n" + name + " 2\r\n"), "2 <nil>"},
		"others are malformed": {text("<html>\n" + name + " 2"), "2 <nil>"},
		"none":                 {text(name + "_total 1\n"), "there is no such gauge"},
		"only its type":        {text("# TYPE " + name + " gauge\n"), "there is no such gauge"},
		"a counter":            {text("# TYPE " + name + " counter\n" + name + " 1\n"), "its type is COUNTER"},
		"NaN":                  {text(name + " NaN\n"), "no number"},
		"infinite":             {text(name + " +Inf\n"), "no number"},
		"negative":             {text(name + " -1\n"), "negative"},
		"malformed":            {text(name + " secret\n"), "not in Prometheus' text format"},
		"endless":              {endless("other 1\n"), "limit of 2 MiB"},
		"an endless line":      {endless("secret"), "limit of 64 KiB"},
		"endless series":       {endless(name + " 1\n"), "limit of 32 KiB"},
		"many labels":          {text(name + "{" + strings.Repeat(`a="",`, 9000) + "} 1\n"), "limit of 20 labels"},
		"a redirect": {func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/metrics" {
				t.Error("The redirect was followed")
			}
			http.Redirect(w, r, "/secret", http.StatusFound)
		}, "the status 302"},
		"a redirect to a folder": {func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/metrics/?secret", http.StatusTemporaryRedirect)
		}, "redirects to /metrics/, which"},
		"cut short": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, name+" 1")
		}, "broke off"},
	} {
		a := ask(t.Context(), openOverHTTP, podOf(t, c.handler), settings.Endpoint{}, queue)[0]
		if got := fmt.Sprint(a.number, a.err); !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %q, want %q", title, got, c.want)
		}
	}
}

func TestNothingCountsTwice(t *testing.T) {
	const engines = `vllm:kv_cache_usage_perc{engine="0"} 0.5
vllm:kv_cache_usage_perc{engine="1"} 1
sglang:token_usage{dp_rank="0"} 0.25
sglang:token_usage{dp_rank="1"} 0.75
queue{dp_rank="0",tp_rank="0",priority=""} 5
queue{dp_rank="0",tp_rank="0",priority="1"} 2
queue{dp_rank="0",tp_rank="0",priority="2"} 3
queue{dp_rank="0",tp_rank="1",priority=""} 5
queue{dp_rank="1",tp_rank="2",priority=""} 1
queue{dp_rank="1",tp_rank="2",priority="1"} 1
running{model="a",adapter=""} 1
running{model="b",adapter="x, {y}"} 2
`
	pod := podOf(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, engines) })
	for text, want := range map[string]string{
		"vllm:kv_cache_usage_perc=0.8": "0.75 <nil>", "sglang:token_usage=0.8": "0.5 <nil>", "queue=4": "6 <nil>", "queue=0.5": "6 <nil>", "running=4": "3 <nil>",
		`queue{priority="1"}=4`: "3 <nil>", `queue{ priority != "", dp_rank="0" } = 4, running=1`: "5 <nil>", `running{adapter="x, {y}"}=4`: "2 <nil>", `queue{priority="9"}=4`: "no series has",
	} {
		s, problems := settings.FromConfigMap(map[string]string{"scale-on": text})
		if problems != nil {
			t.Fatal(problems)
		}
		if a := ask(t.Context(), openOverHTTP, pod, settings.Endpoint{}, s.Floors.ScaleOn.Gauges)[0]; !strings.Contains(fmt.Sprint(a.number, a.err), want) {
			t.Errorf("%s gives %v, want %s", text, a, want)
		}
	}
}

func TestABodyThatNeverEndsIsGivenUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	pod := podOf(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, sound)
		w.(http.Flusher).Flush()
		cancel()
		<-r.Context().Done()
	})
	if err := ask(ctx, openOverHTTP, pod, settings.Endpoint{}, queue)[0].err; err == nil || !strings.Contains(err.Error(), "no whole answer") {
		t.Errorf("got %v", err)
	}
}

func TestSlowPodsDelayNobodyAndScrapesEndWithTheInterest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scrapes atomic.Int32
		var broken atomic.Bool
		s := NewScraper(t.Context())
		s.open = func(ctx context.Context, pod *corev1.Pod, _ settings.Endpoint) (io.ReadCloser, error) {
			if scrapes.Add(1); pod.Name != "pod-0" {
				<-ctx.Done()
			}
			if ctx.Err() != nil || broken.Load() {
				return nil, errors.New("broken")
			}
			return io.NopCloser(strings.NewReader(sound)), nil
		}
		var pods []*corev1.Pod
		for i := range 500 {
			pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), UID: types.UID(fmt.Sprint(i))}})
		}
		after := func(d time.Duration, want string) {
			t.Helper()
			var got string
			for end := time.Now().Add(d); !time.Now().After(end); time.Sleep(2 * time.Second) {
				g := s.Read(pods, settings.Floors{ScaleOn: &settings.ScaleOn{Gauges: queue}}, time.Now())[0]
				sum, known := g.Sum.Value()
				got = fmt.Sprint(sum, known, g.Pods, " ", g.Failure)
			}
			if got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		after(0, "0 false 0 ")
		after(2*time.Second, "7 true 1 ")
		after(6*time.Second, "7 true 1 at :8080/metrics, no whole answer came within 2s")
		broken.Store(true)
		after(10*time.Second, "0 false 0 at :8080/metrics, no whole answer came within 2s")

		time.Sleep(interestLife)
		before := scrapes.Load()
		time.Sleep(time.Minute)
		s.mu.Lock()
		defer s.mu.Unlock()
		if scrapes.Load() != before || len(s.targets) > 0 {
			t.Errorf("%d more scrapes, and %d pods are left", scrapes.Load()-before, len(s.targets))
		}
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte(sound))
	f.Add([]byte("# TYPE vllm:num_requests_waiting histogram\nvllm:num_requests_waiting{le=\"1\"} 1\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		open := func(context.Context, *corev1.Pod, settings.Endpoint) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(body)), nil
		}
		if a := ask(t.Context(), open, &corev1.Pod{}, settings.Endpoint{}, queue)[0]; !(a.number >= 0) || math.IsInf(a.number, 0) || a.err != nil && a.number != 0 {
			t.Errorf("got %+v", a)
		}
	})
}
