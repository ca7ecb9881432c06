package scaleon

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"sync"
	"syscall"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// These are in bytes. longestKept is for the lines of the wanted gauges together.
const longestAnswer, longestLine, longestKept, longestHeader = 2 << 20, 64 << 10, 32 << 10, 16 << 10

// mostLabels is for one series. The parser's time grows with the square of their number.
const mostLabels = 20

// transport has no proxy. Used without a client, it follows no redirect.
var transport = &http.Transport{
	DialContext:         (&net.Dialer{Timeout: timeout}).DialContext, // A dial outlives its request's context.
	MaxIdleConnsPerHost: 1, IdleConnTimeout: 2 * period, DisableCompression: true, MaxResponseHeaderBytes: longestHeader,
}

// metricsPath is the only kind of text from a pod that an error repeats.
var metricsPath = regexp.MustCompile(`^[\w.~/-]{0,60}(metrics|prometheus)[\w.~/-]{0,60}$`)

var errFormat = errors.New("the answer is not in Prometheus' text format")

var buffers = sync.Pool{New: func() any { return new([longestLine]byte) }}

// answer is one gauge of one pod. Its error is shown to the tenant, and so does not repeat what was sent.
type answer struct {
	number float64
	err    error
}

func ask(ctx context.Context, open scrape.OpenMetrics, pod *corev1.Pod, endpoint settings.Endpoint, wanted []settings.Gauge) []answer {
	endpoint.Port, endpoint.Path = cmp.Or(endpoint.Port, servingPort(pod)), cmp.Or(endpoint.Path, "/metrics")
	var families map[string]*dto.MetricFamily
	body, err := open(ctx, pod, endpoint)
	if err == nil {
		families, err = parse(body, wanted)
		_ = body.Close()
	}
	if ctx.Err() != nil && err != nil {
		err = fmt.Errorf("no whole answer came within %v", timeout)
	}
	answers := make([]answer, len(wanted))
	for i, gauge := range wanted {
		if answers[i].err = err; err == nil {
			answers[i].number, answers[i].err = valueOf(gauge, families[gauge.Name])
		}
		if answers[i].err != nil {
			answers[i].err = fmt.Errorf("at :%d%s, %w", endpoint.Port, endpoint.Path, answers[i].err)
		}
	}
	return answers
}

// servingPort is the user's container's. A scrape through the queue-proxy would count as a request.
func servingPort(pod *corev1.Pod) int32 {
	for i := range pod.Spec.Containers {
		for _, port := range pod.Spec.Containers[i].Ports {
			if port.Name == servingv1.UserPortName {
				return port.ContainerPort
			}
		}
	}
	return servingv1.DefaultUserPort
}

func openOverHTTP(ctx context.Context, pod *corev1.Pod, endpoint settings.Endpoint) (io.ReadCloser, error) {
	address := &url.URL{Scheme: "http", Host: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(endpoint.Port))), Path: endpoint.Path}
	request := &http.Request{Method: http.MethodGet, URL: address, Header: http.Header{"Accept": {"text/plain;version=0.0.4"}}}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, errors.New("nothing listens")
	case err != nil:
		return nil, errors.New("no answer in HTTP came")
	case response.StatusCode != http.StatusOK:
		_ = response.Body.Close()
		if to, err := response.Location(); err == nil && to.Host == address.Host && metricsPath.MatchString(to.Path) {
			return nil, fmt.Errorf("it redirects to %s, which is not followed: set scale-on-endpoint to :%d%[1]s", to.Path, endpoint.Port)
		}
		return nil, fmt.Errorf("the answer has the status %d", response.StatusCode)
	}
	return response.Body, nil
}

// parse gives Prometheus' parser only the lines of the wanted gauges. Nearly all of an engine's answer is histograms.
func parse(body io.Reader, wanted []settings.Gauge) (families map[string]*dto.MetricFamily, err error) {
	defer func() {
		if recover() != nil { // What a tenant's pod sends must not end the process.
			families, err = nil, errFormat
		}
	}()
	buffer := buffers.Get().(*[longestLine]byte)
	defer buffers.Put(buffer)
	limited := &io.LimitedReader{R: body, N: longestAnswer + 1}
	lines := bufio.NewScanner(limited)
	lines.Buffer(buffer[:], longestLine)
	var kept bytes.Buffer
	for lines.Scan() && kept.Len() <= longestKept {
		if !concerns(lines.Bytes(), wanted) {
			continue
		}
		if bytes.Count(lines.Bytes(), []byte("=")) > mostLabels {
			return nil, fmt.Errorf("a series has more than the limit of %d labels", mostLabels)
		}
		kept.Write(lines.Bytes())
		kept.WriteByte('\n')
	}
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("the answer is longer than the limit of %d MiB", longestAnswer>>20)
	case kept.Len() > longestKept:
		return nil, fmt.Errorf("the gauges' lines are longer than the limit of %d KiB", longestKept>>10)
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return nil, fmt.Errorf("a line is longer than the limit of %d KiB", longestLine>>10)
	case lines.Err() != nil:
		return nil, errors.New("the answer broke off")
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	if families, err = parser.TextToMetricFamilies(&kept); err != nil {
		return nil, errFormat
	}
	return families, nil
}

// concerns reports whether a line gives a value or the type of one of the gauges.
func concerns(line []byte, wanted []settings.Gauge) bool {
	line = bytes.TrimPrefix(line, []byte("# TYPE "))
	for i := range wanted {
		if name := wanted[i].Name; len(line) > len(name) {
			if next := line[len(name)]; (next == '{' || next == ' ' || next == '\t') && string(line[:len(name)]) == name {
				return true
			}
		}
	}
	return false
}
